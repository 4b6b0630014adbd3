"""The forecast and the outlook of each series between any dates."""

import numpy as np

from core.common.arrays import Floats, Ints
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.timeseries.dates import Dates
from core.timeseries.resampler import PeriodResampler


def compute_forecast_cells(
    plan: Plan, measure: Measure, series_indices: Ints, cutoff: np.datetime64
) -> tuple[Floats, Dates]:
    """Return the adjusted forecast from ``cutoff`` as series × segments, and the edges of the segments."""
    forecast = plan.adjusted_forecast
    start = int(np.searchsorted(forecast.edges, cutoff))
    period_indices = plan.panel.history_length + forecast.horizon_steps[start:]
    unit_values = plan.base_plan.compute_unit_values(measure, series_indices, period_indices)
    return forecast.values[series_indices, start:] * unit_values, forecast.edges[start:]


def sum_forecast(
    plan: Plan, measure: Measure, series_indices: Ints, edges: Dates, cutoff: np.datetime64
) -> Floats:
    amounts, cell_edges = compute_forecast_cells(plan, measure, series_indices, cutoff)
    return PeriodResampler.build_from_boundaries(cell_edges, edges).resample_values(amounts)


def sum_prorated_outlook(plan: Plan, measure: Measure, series_indices: Ints, edges: Dates) -> Floats:
    """Return series × ranges: the actuals and the forecast, both split by day, so that they cover the same days."""
    actuals = plan.base_plan.sum_actuals(measure, series_indices, edges, is_prorated=True)
    return add_observed(actuals, sum_forecast(plan, measure, series_indices, edges, plan.actuals_end))


def add_observed(first: Floats, second: Floats) -> Floats:
    """Return the sum, which is NaN only where both terms are."""
    return np.where(np.isnan(first), second, first + np.nan_to_num(second))
