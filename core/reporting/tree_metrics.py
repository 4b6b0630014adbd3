"""The columns and sparklines of the series trees on the Forecast and Plan pages."""

import numpy as np

from core.common.arrays import Floats, divide_safely
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.timeseries.hierarchy import Level

# A sparkline shows this many horizons of history before the forecast.
SPARKLINE_HORIZON_COUNT = 3


def compute_forecast_tree_metrics(plan: Plan, level: Level | None) -> tuple[dict[str, Floats], Floats]:
    """A MeasureFunction for ``plan``, which has no adjustments. Error is the WAPE of each group's own total."""
    forecast = _query_forecast_by_period(plan, level)
    sample, folds = plan.result.calibrator.get_samples(level)
    absolute_errors, absolute_actuals = np.zeros((2, len(forecast)))
    for fold in folds:
        assert fold.actuals is not None
        absolute_errors += np.nansum(abs(fold.actuals - fold.forecast), axis=1)
        absolute_actuals += np.nansum(abs(fold.actuals), axis=1)
    columns = {
        "Baseline": forecast.sum(axis=1),
        "Growth": _compute_yearly_growth(plan, Measure.UNITS, level),
        "Error": 100 * divide_safely(absolute_errors, absolute_actuals),
    }
    recent_history = sample.history[:, -SPARKLINE_HORIZON_COUNT * plan.result.dataset.horizon :]
    return columns, np.hstack([recent_history, forecast])


def compute_plan_tree_metrics(
    plan: Plan, measure: Measure, level: Level | None
) -> tuple[dict[str, Floats], Floats]:
    """A MeasureFunction, once ``plan`` and ``measure`` are bound."""
    lines = (PlanLine.FINAL, PlanLine.ADJUSTMENT, PlanLine.BASELINE)
    totals = query_plan(plan, level, plan.build_horizon_range(), lines, measure)
    columns = {
        "Final": totals[PlanLine.FINAL][:, 0],
        PlanLine.ADJUSTMENT.label: 100
        * divide_safely(totals[PlanLine.ADJUSTMENT], abs(totals[PlanLine.BASELINE]))[:, 0],
        "Growth": _compute_yearly_growth(plan, measure, level),
    }
    return columns, _query_forecast_by_period(plan, level)


def _query_forecast_by_period(plan: Plan, level: Level | None) -> Floats:
    date_ranges = plan.build_calendar_ranges()
    return query_plan(plan, level, date_ranges, [PlanLine.FINAL], has_whole_first_period=True)[PlanLine.FINAL]


def _compute_yearly_growth(plan: Plan, measure: Measure, level: Level | None) -> Floats:
    """Return the percentage change of the horizon's first year on the same dates a year earlier."""
    first_year = plan.build_horizon_range(plan.panel.period.periods_per_year)
    totals = query_plan(
        plan, level, first_year, [PlanLine.LAST_YEAR_VARIANCE, PlanLine.LAST_YEAR_BASE], measure
    )
    bases = np.maximum(totals[PlanLine.LAST_YEAR_BASE], 0)
    return 100 * divide_safely(totals[PlanLine.LAST_YEAR_VARIANCE], bases)[:, 0]
