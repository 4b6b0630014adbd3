"""Queries the curves that the Forecast page draws for one selection."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from core.common.arrays import Bools, Floats
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.planning.plan import Plan, build_plan
from core.planning.query import BOUND_LINES, PlanAggregate, PlanLine, query_plan
from core.reporting.chart_events import list_chart_events
from core.timeseries.calendar import Period
from core.timeseries.dates import Dates
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Selection


class Curve(NamedTuple):
    dates: Dates
    values: Floats


@dataclass(frozen=True, eq=False)
class ForecastChartData:
    """The curves have whole periods only. A period that has begun includes its actuals so far."""

    result: ForecastResult
    selection: Selection
    selection_name: str
    # None is the data's own period.
    period: Period | None
    # These include the incomplete ranges that the curves omit.
    past_ranges: DateRanges
    future_ranges: DateRanges
    horizon_range: DateRanges
    horizon_total: float
    history: Curve
    backtest: Curve
    last_year: Curve
    forecast: Curve
    # On the forecast's dates.
    bounds: dict[PlanLine, Floats]
    # By model title: each compared model's backtest, followed by its forecast.
    comparisons: dict[str, Curve]
    # None if the plan has no adjustments.
    adjusted_plan: Curve | None
    events: dict[np.datetime64, str]


def query_chart_data(
    result: ForecastResult,
    plan: Plan | None,
    selection: Selection,
    period: Period | None,
    compared_labels: Collection[str],
) -> ForecastChartData:
    baseline_plan = build_plan(result, PlanConfig())
    # The data's own periods show the model's forecast, as in forecast.csv. Longer ones include the sales so far.
    is_own_period = period in (None, result.history.period)
    cutoff = baseline_plan.horizon_start if is_own_period else baseline_plan.actuals_end
    future_ranges = baseline_plan.build_calendar_ranges(period, cutoff)
    query_future = partial(query_plan, has_whole_first_period=is_own_period)
    future = query_future(
        baseline_plan, selection, future_ranges, [PlanLine.FINAL, PlanLine.LAST_YEAR, *BOUND_LINES]
    )
    is_whole = future_ranges.is_complete
    horizon = query_plan(
        baseline_plan,
        selection,
        baseline_plan.build_horizon_range(),
        [PlanLine.FINAL],
        has_whole_first_period=True,
    )

    history_start = result.history.period_edges[0]
    past_ranges = baseline_plan.build_calendar_ranges(period, history_start, cutoff)
    past = query_plan(baseline_plan, selection, past_ranges, [PlanLine.ACTUALS, PlanLine.BACKTEST])
    starts = past_ranges.edges[:-1]

    prior_edges = future_ranges.prior_year_edges
    has_last_year = (prior_edges[:-1] >= history_start) & (prior_edges[1:] <= cutoff)

    adjusted_plan = None
    if plan and plan.is_adjusted:
        adjusted = query_future(plan, selection, future_ranges, [PlanLine.FINAL])
        adjusted_plan = _extract_curve(adjusted, PlanLine.FINAL, is_whole)
    return ForecastChartData(
        result=result,
        selection=selection,
        selection_name=result.history.format_selection_name(selection),
        period=period,
        past_ranges=past_ranges,
        future_ranges=future_ranges,
        horizon_range=horizon.date_ranges,
        horizon_total=float(horizon[PlanLine.FINAL][0, 0]),
        history=_extract_curve(past, PlanLine.ACTUALS, past_ranges.is_complete & (starts >= history_start)),
        backtest=_extract_curve(
            past, PlanLine.BACKTEST, past_ranges.is_complete & (starts >= _get_backtest_start(baseline_plan))
        ),
        last_year=_extract_curve(
            future, PlanLine.LAST_YEAR, is_whole & has_last_year & ~np.isnan(future[PlanLine.LAST_YEAR][0])
        ),
        forecast=_extract_curve(future, PlanLine.FINAL, is_whole),
        bounds={line: future[line][0, is_whole] for line in BOUND_LINES},
        comparisons={
            model_result.title: _query_comparison_curve(result.select_model(label), selection, period)
            for label, model_result in result.successful_results.items()
            if label in compared_labels and model_result is not result.selected
        },
        adjusted_plan=adjusted_plan,
        events=list_chart_events(
            plan or baseline_plan, selection, baseline_plan.build_calendar_ranges(period, history_start)
        ),
    )


def extract_corrected_points(chart_data: ForecastChartData, anomaly_mask: Bools) -> Curve:
    """Return the points of the history curve that contain a period of ``anomaly_mask``, which is one series'."""
    period_edges = chart_data.result.history.period_edges
    anomaly_indices = np.flatnonzero(anomaly_mask)
    range_edges = chart_data.past_ranges.edges
    # A range overlaps the anomalies that start before its end, except those that end by its start.
    started_counts = np.searchsorted(period_edges[anomaly_indices], range_edges[1:])
    ended_counts = np.searchsorted(period_edges[anomaly_indices + 1], range_edges[:-1], "right")
    has_anomaly = started_counts > ended_counts
    dates, values = chart_data.history
    point_mask = np.isin(dates, chart_data.past_ranges.label_dates[has_anomaly]) & ~np.isnan(values)
    return Curve(dates[point_mask], values[point_mask])


def _query_comparison_curve(result: ForecastResult, selection: Selection, period: Period | None) -> Curve:
    plan = build_plan(result, PlanConfig())
    start = _get_backtest_start(plan)
    date_ranges = plan.build_calendar_ranges(period, start)
    aggregate = query_plan(
        plan, selection, date_ranges, [PlanLine.BACKTEST, PlanLine.BASELINE], has_whole_first_period=True
    )
    backtest, baseline = aggregate[PlanLine.BACKTEST][0], aggregate[PlanLine.BASELINE][0]
    # One period can hold the end of the backtest and the start of the forecast.
    values = np.where(np.isnan(baseline), backtest, baseline + np.nan_to_num(backtest))
    is_whole = date_ranges.is_complete & (date_ranges.edges[:-1] >= start)
    return Curve(date_ranges.label_dates[is_whole], values[is_whole])


def _get_backtest_start(plan: Plan) -> np.datetime64:
    """Without a backtest, return the start of the forecast."""
    windows = plan.result.backtest.windows
    return plan.panel.period_edges[windows[0].cutoff] if windows else plan.horizon_start


def _extract_curve(aggregate: PlanAggregate, line: PlanLine, range_mask: Bools) -> Curve:
    return Curve(aggregate.date_ranges.label_dates[range_mask], aggregate[line][0, range_mask])
