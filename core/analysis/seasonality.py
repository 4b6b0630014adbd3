"""Figures of the seasonal patterns in total sales, and of their strength."""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.analysis.analysis_input import AnalysisInput
from core.analysis.figure import Figure, Graph, Heatmap, Trace, format_amount, format_relative_change
from core.analysis.statistics import (
    compute_periodogram,
    compute_seasonal_profile,
    decompose_series,
    interpolate_missing,
)
from core.common.arrays import Floats
from core.timeseries.calendar import Period

MAX_YEARS = 6
CYCLE_NAMES_BY_DAYS = {
    1: "day",
    3.5: "half week",
    7: "week",
    15.2: "half month",
    30.44: "month",
    91.3: "quarter",
    182.6: "half year",
    365.25: "year",
}


@dataclass(frozen=True, eq=False)
class _CalendarField:
    """A calendar field, such as the weekday, by which sales are profiled."""

    title: str
    noun: str
    category_names: list[str]
    # The index into ``category_names`` of each history period.
    category_indices: pd.Index
    # The longest period that resolves this field.
    max_period_days: float
    # The number of periods after which the categories repeat.
    cycle_length: int


def iter_seasonality_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    """Yield the seasonality figures that the period and the history length support."""
    panel = analysis_input.panel
    period = panel.period
    is_subannual = period.duration_days < 365
    if is_subannual and panel.history_length > 1.1 * period.periods_per_year:
        yield _build_year_on_year_figure(analysis_input)
    yield from _iter_profile_figures(analysis_input)
    if is_subannual and panel.history_length >= 2 * period.season_length:
        yield _build_calendar_figure(analysis_input)
        yield _build_decomposition_figure(analysis_input)
    values = interpolate_missing(panel.period_totals)
    if len(values) >= 8 and np.ptp(values):
        yield _build_periodogram_figure(values, period)


def _build_year_on_year_figure(analysis_input: AnalysisInput) -> Figure:
    sales = pd.Series(analysis_input.panel.period_totals, index=analysis_input.dates)
    if analysis_input.panel.period.duration_days < 7:
        # Daily values are too noisy to overlay.
        sales = sales.resample("7D").mean()
    sales = sales.dropna()
    dates = pd.DatetimeIndex(sales.index)

    traces = []
    peak_months = []
    for year in dates.year.unique()[-MAX_YEARS:]:
        is_in_year = dates.year == year
        year_dates = dates[is_in_year]
        year_sales = sales.to_numpy()[is_in_year]
        traces.append(Trace(str(year), year_dates.day_of_year.to_numpy(), year_sales))
        peak_months.append(calendar.month_name[year_dates[year_sales.argmax()].month])

    modal_month = max(peak_months, key=peak_months.count)
    caption = (
        f"The peak came in {modal_month} in {peak_months.count(modal_month)} of these "
        f"{len(peak_months)} calendar years."
    )
    tick_labels = {30.44 * month_index + 1: calendar.month_abbr[month_index + 1] for month_index in range(12)}
    graph = Graph(traces, x_label="", y_label=analysis_input.unit, tick_labels=tick_labels)
    return Figure("Year on year", caption, graph)


def _iter_profile_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    """Yield a seasonal profile for each calendar field whose categories all occur in the history."""
    panel = analysis_input.panel
    for field in _build_calendar_fields(analysis_input.dates, panel.period):
        category_count = len(field.category_names)
        if (
            panel.period.duration_days > field.max_period_days
            or field.category_indices.nunique() < category_count
        ):
            continue
        ratios = compute_seasonal_profile(
            panel.period_totals,
            category_indices=field.category_indices.to_numpy(),
            category_count=category_count,
            cycle_length=field.cycle_length,
        )
        if np.isfinite(ratios).any():
            yield _build_profile_figure(field, ratios)


def _build_calendar_fields(dates: pd.DatetimeIndex, period: Period) -> list[_CalendarField]:
    return [
        _CalendarField(
            title="By hour",
            noun="hour",
            category_names=[f"{hour}:00" for hour in range(24)],
            category_indices=dates.hour,
            max_period_days=1 / 24,
            cycle_length=24,
        ),
        _CalendarField(
            title="By weekday",
            noun="day",
            category_names=list(calendar.day_name),
            category_indices=dates.day_of_week,
            max_period_days=1,
            cycle_length=round(7 / period.duration_days),
        ),
        _CalendarField(
            title="By month",
            noun="month",
            category_names=list(calendar.month_name)[1:],
            category_indices=dates.month - 1,
            max_period_days=31,
            cycle_length=period.periods_per_year,
        ),
        _CalendarField(
            title="By quarter",
            noun="quarter",
            category_names=["Q1", "Q2", "Q3", "Q4"],
            category_indices=dates.quarter - 1,
            max_period_days=92,
            cycle_length=period.periods_per_year,
        ),
    ]


def _build_profile_figure(field: _CalendarField, ratios: Floats) -> Figure:
    names = field.category_names
    peak_index = np.nanargmax(ratios)
    trough_index = np.nanargmin(ratios)
    caption = (
        f"{names[peak_index]} sells {format_relative_change(ratios[peak_index])} than the average {field.noun}, "
        f"and {names[trough_index]} {format_relative_change(ratios[trough_index])}."
    )
    # "13:00" is abbreviated to "13", and "Monday" to "Mon".
    tick_labels: dict[float, str] = {index: name.partition(":")[0][:3] for index, name in enumerate(names)}
    bars = Trace("Difference", np.arange(len(names)), 100 * (ratios - 1), style="bars")
    graph = Graph([bars], x_label="", y_label=f"% against the average {field.noun}", tick_labels=tick_labels)
    return Figure(field.title, caption, graph)


def _build_calendar_figure(analysis_input: AnalysisInput) -> Figure:
    period = analysis_input.panel.period
    sales = pd.Series(analysis_input.panel.period_totals)
    if period.duration_days < 7:
        cells = _pivot_by_weekday_and_week(sales, analysis_input.dates)
        row, column = _find_peak_cell(cells)
        peak_label = f"{cells.index[row]} in the week of {cells.columns[column]}"
        noun = "day"
    else:
        cells = _pivot_by_year_and_month(sales, analysis_input.dates)
        row, column = _find_peak_cell(cells)
        peak_label = f"{cells.columns[column]} {cells.index[row]}"
        noun = period.noun
    peak_sales = format_amount(cells.iat[row, column])
    caption = f"Stronger colour is more. The best was {peak_label}, at {peak_sales} a {noun}."
    return Figure("Calendar", caption, Heatmap(cells))


def _pivot_by_weekday_and_week(sales: pd.Series, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Return the daily totals of the last 52 weeks, as weekdays × weeks."""
    is_recent = dates > dates[-1] - pd.Timedelta(weeks=52)
    week_starts = (dates.normalize() - pd.to_timedelta(dates.day_of_week, "D")).strftime("%Y-%m-%d")
    daily_sales = (
        sales[is_recent].groupby([dates.day_of_week[is_recent], week_starts[is_recent]]).sum(min_count=1)
    )
    return daily_sales.unstack().rename(index=lambda weekday: calendar.day_abbr[weekday])


def _pivot_by_year_and_month(sales: pd.Series, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Return the mean sales per period of the last 12 years, as years × months."""
    monthly_means = sales.groupby([dates.year, dates.month]).mean().unstack()
    return monthly_means[-12:].rename(columns=lambda month: calendar.month_abbr[month])


def _find_peak_cell(cells: pd.DataFrame) -> tuple[int, int]:
    """Return the row and column index of the maximum of ``cells``, ignoring NaN."""
    return np.unravel_index(np.argmax(np.nan_to_num(cells.to_numpy(), nan=-np.inf)), cells.shape)


def _build_decomposition_figure(analysis_input: AnalysisInput) -> Figure:
    totals = analysis_input.panel.period_totals
    season_length = analysis_input.panel.period.season_length
    trend, seasonal = decompose_series(totals, season_length)
    detrended = totals - trend
    remainder = detrended - seasonal

    detrended_sum_of_squares = np.nansum(detrended**2)
    seasonal_strength = 0
    if detrended_sum_of_squares:
        seasonal_strength = max(0, 1 - np.nansum(remainder**2) / detrended_sum_of_squares)
    cycle_name = {24: "daily", 7: "weekly"}.get(season_length, "yearly")
    caption = f"The {cycle_name} pattern explains {seasonal_strength:.0%} of the movement around the trend."

    dates = analysis_input.dates.to_numpy()
    traces = [
        Trace("Trend", dates, trend),
        Trace("Season", dates, seasonal),
        Trace("The rest", dates, remainder),
    ]
    return Figure("Decomposition", caption, Graph(traces, x_label="", y_label=analysis_input.unit))


def _build_periodogram_figure(values: Floats, period: Period) -> Figure:
    cycle_lengths, variance_shares = compute_periodogram(values)
    cycle_days = cycle_lengths * period.duration_days
    peak_days = cycle_days[variance_shares.argmax()]
    caption = (
        f"The strongest cycle lasts {_describe_cycle_length(peak_days, period)}, "
        f"with {variance_shares.max():.0%} of the variation."
    )
    if fundamental_name := _find_fundamental_cycle(peak_days):
        caption += f" It may be an echo of a sharp {fundamental_name}ly peak."

    tick_labels = {
        float(np.log10(days)): name
        for days, name in CYCLE_NAMES_BY_DAYS.items()
        if 0.9 * cycle_days.min() <= days <= 1.1 * cycle_days.max() and " " not in name
    }
    graph = Graph(
        [Trace("Share", np.log10(cycle_days), 100 * variance_shares)],
        x_label="Length of the cycle, on a log scale",
        y_label="% of the variation",
        tick_labels=tick_labels or None,
    )
    return Figure("Periodogram", caption, graph)


def _describe_cycle_length(cycle_days: float, period: Period) -> str:
    """Return the name of a calendar cycle within 6% of ``cycle_days``, or else the length in periods."""
    for days, name in CYCLE_NAMES_BY_DAYS.items():
        if abs(cycle_days / days - 1) < 0.06:
            return f"a {name}"
    return f"{format_amount(cycle_days / period.duration_days)} {period.noun}s"


def _find_fundamental_cycle(cycle_days: float) -> str | None:
    """Return "week" or "year" if ``cycle_days`` is within 3% of that cycle's second, third or fourth harmonic.

    A sharp seasonal peak also has power at its harmonics.
    """
    for fundamental_days in (7, 365.25):
        if any(abs(cycle_days * harmonic / fundamental_days - 1) < 0.03 for harmonic in (2, 3, 4)):
            return CYCLE_NAMES_BY_DAYS[fundamental_days]
    return None
