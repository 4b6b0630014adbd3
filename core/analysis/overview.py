"""Figures and metrics of total sales, sales by group, and growth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.analysis.analysis_input import AnalysisInput
from core.analysis.covariates import iter_event_masks
from core.analysis.figure import Figure, Graph, Ranking, Trace, format_amount, format_relative_change
from core.common.arrays import Floats, divide_safely
from core.common.formatting import format_localized
from core.common.notices import format_count
from core.features.covariates import EffectType
from core.timeseries.hierarchy import Level
from core.timeseries.history_query import HistoryQuery, build_total_range
from core.timeseries.panel import Panel

MAX_LINES = 6
MAX_BARS = 10
# A holiday or promotion is marked in the periods where it applies to at least this fraction of the series.
MIN_MARKER_COVERAGE = 0.25


@dataclass(frozen=True, eq=False)
class _WindowComparison:
    """Sales in the latest window and in an earlier window of equal length, with a caption phrase for each."""

    current: Floats
    previous: Floats
    current_label: str
    previous_label: str

    @property
    def description(self) -> str:
        return f"{self.current_label} than {self.previous_label}"


def iter_overview_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    panel = analysis_input.panel
    yield _build_total_sales_figure(analysis_input)
    if analysis_input.level.group_count > 1:
        yield _build_group_sales_figure(analysis_input)
    if panel.series_count > 1 and panel.history_length > 1:
        yield from _iter_growth_figures(analysis_input)
        yield _build_movers_figure(panel)


def format_key_metrics(analysis_input: AnalysisInput) -> dict[str, str]:
    """Return the formatted summary metrics, keyed by label."""
    panel = analysis_input.panel
    noun = panel.period.noun
    totals = panel.period_totals
    metrics = {
        f"Sold in {format_count(panel.history_length, noun)}": format_amount(np.nansum(totals)),
        f"Average {noun}": format_amount(np.nanmean(totals)),
        f"Best {noun}": format_amount(np.nanmax(totals)),
    }
    if panel.series_count > 1:
        metrics["Series"] = format_localized(panel.series_count)
    comparison = _compare_windows(panel, panel.total_level)
    if comparison.previous[0] > 0:
        label = f"Growth {comparison.current_label}, on {comparison.previous_label}"
        metrics[label] = format_localized(comparison.current[0] / comparison.previous[0] - 1, "+.1%")
    return metrics


def compute_sales_and_growth(panel: Panel, level: Level | None) -> tuple[dict[str, Floats], Floats]:
    """Return the metrics and the sales per period of each group of ``level``, or of each series if it is None.

    With ``panel`` bound, this is a ``MeasureFunction`` for ``build_hierarchy_tree``.
    """
    values = HistoryQuery.build_from_level(panel, level).sum_by_group(slice(None))
    comparison = _compare_windows(panel, level)
    metrics = {
        "Sales": np.nansum(values, axis=1, dtype=float),
        "Growth": compute_growth_percent(comparison.current, comparison.previous),
    }
    return metrics, values


def compute_growth_percent(current: Floats, previous: Floats) -> Floats:
    """Return 100 × (``current`` / ``previous`` - 1), with NaN where ``previous`` is not positive."""
    return 100 * (divide_safely(current, np.maximum(previous, 0)) - 1)


def _compare_windows(panel: Panel, level: Level | None) -> _WindowComparison:
    """Sum each group of ``level``, or each series if it is None, over the latest window and over an earlier one.

    With at least 1.25 years of history, the window is up to a year long and is compared with a year earlier.
    Otherwise, the second half of the history is compared with the first.
    """
    history_length = panel.history_length
    year_length = panel.period.periods_per_year
    has_last_year = history_length >= 1.25 * year_length and history_length > year_length
    window_length = (
        min(year_length, history_length - year_length) if has_last_year else max(1, history_length // 2)
    )
    start = history_length - window_length
    window = build_total_range(panel, start, history_length)
    query = HistoryQuery.build_from_level(panel, level)
    if has_last_year:
        previous = query.sum_last_year(window)
        previous_label = "a year earlier"
    else:
        previous = query.sum_actuals(build_total_range(panel, start - window_length, start).edges)
        previous_label = f"the {format_localized(window_length)} before"
    return _WindowComparison(
        current=np.nan_to_num(query.sum_actuals(window.edges)[:, 0]),
        previous=np.nan_to_num(previous[:, 0]),
        current_label=f"in the last {format_count(window_length, panel.period.noun)}",
        previous_label=previous_label,
    )


def _build_total_sales_figure(analysis_input: AnalysisInput) -> Figure:
    panel = analysis_input.panel
    totals = panel.period_totals
    dates = analysis_input.dates.to_numpy()
    traces = [Trace("Sales", dates, totals), *_build_event_markers(panel, dates)]

    peak_date = str(panel.calendar.format_iso(dates[np.nanargmax(totals)])).replace("T", " ")
    caption = f"The best {panel.period.noun} was that of {peak_date}."
    comparison = _compare_windows(panel, panel.total_level)
    if comparison.previous[0] > 0:
        change = format_relative_change(comparison.current[0] / comparison.previous[0])
        caption += f" {change.capitalize()} was sold {comparison.description}."
    return Figure("Sales over time", caption, Graph(traces, x_label="", y_label=analysis_input.unit))


def _build_event_markers(panel: Panel, dates: np.ndarray) -> list[Trace]:
    """Return the traces that mark holidays and promotions on the line of total sales."""
    period_masks = {
        effect_type: np.zeros(panel.history_length, bool)
        for effect_type in (EffectType.HOLIDAY, EffectType.PROMOTION)
    }
    for _, effect_type, is_active in iter_event_masks(panel):
        if effect_type in period_masks:
            period_masks[effect_type] |= is_active.mean(axis=0) >= MIN_MARKER_COVERAGE
    # Markers on half of the periods or more are uninformative.
    return [
        Trace(f"{effect_type.capitalize()}s", dates[is_marked], panel.period_totals[is_marked], style="dots")
        for effect_type, is_marked in period_masks.items()
        if 0 < is_marked.mean() < 0.5
    ]


def _build_group_sales_figure(analysis_input: AnalysisInput) -> Figure:
    dates = analysis_input.dates.to_numpy()
    largest_groups = analysis_input.group_totals[:MAX_LINES]
    traces = [Trace(str(name), dates, sales.to_numpy()) for name, sales in largest_groups.iterrows()]

    totals = analysis_input.group_totals.sum(axis=1)
    largest_share = float(divide_safely(np.float64(totals.iloc[0]), np.float64(totals.sum()), default=0))
    caption = f"{totals.index[0]} is the largest, with {largest_share:.0%} of sales."
    if len(totals) > MAX_LINES:
        caption += f" The largest {MAX_LINES} of {format_localized(len(totals))} are drawn."
    graph = Graph(traces, x_label="", y_label=analysis_input.unit)
    return Figure(f"By {analysis_input.level.title}", caption, graph)


def _iter_growth_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    """Yield a ranking of the largest groups by growth, if at least two of them have a growth rate."""
    comparison = _compare_windows(analysis_input.panel, analysis_input.level)
    growth_percent = compute_growth_percent(comparison.current, comparison.previous)
    largest_groups = analysis_input.group_order[:MAX_BARS]
    growth_rates = pd.Series(
        growth_percent[largest_groups] / 100, analysis_input.group_totals.index[:MAX_BARS]
    )
    growth_rates = growth_rates.dropna().sort_values(ascending=False)
    if len(growth_rates) > 1:
        change = format_relative_change(1 + growth_rates.iloc[0])
        caption = f"Of the largest groups, {growth_rates.index[0]} did best: it sold {change} {comparison.description}."
        yield Figure("Growth", caption, Ranking(growth_rates, format_spec="+.1%"))


def _build_movers_figure(panel: Panel) -> Figure:
    """Return a ranking of the series with the highest and the lowest changes in sales."""
    comparison = _compare_windows(panel, None)
    changes = pd.Series(comparison.current - comparison.previous, index=panel.series_names)
    changes = changes.sort_values(ascending=False, kind="stable")
    caption = (
        f"{format_localized((changes > 0).sum())} of {format_localized(len(changes))} series "
        f"sold more {comparison.description}."
    )
    if len(changes) > MAX_BARS:
        changes = pd.concat([changes[: MAX_BARS // 2], changes[-MAX_BARS // 2 :]])
    return Figure("Top and bottom movers", caption, Ranking(changes, format_spec="+,.0f"))
