"""Archives a plan's forecast, and matches an archived forecast to a later plan."""

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints
from core.pipeline.planning_config import ForecastSnapshot, Measure, get_current_timestamp
from core.planning.plan import Plan


def create_snapshot(plan: Plan) -> ForecastSnapshot:
    result = plan.result
    panel = plan.panel
    base_plan = plan.base_plan
    adjusted_forecast = plan.adjusted_forecast
    horizon = result.dataset.horizon
    naive_values = (result.backtest.baseline.forecast or result.forecast).values
    prices = None
    if base_plan.price_column:
        period_indices = panel.history_length + np.arange(horizon)
        prices = base_plan.compute_unit_values(Measure.REVENUE, np.arange(panel.series_count), period_indices)
    reason_indices = adjusted_forecast.reduce_by_period(adjusted_forecast.reason_indices, np.maximum)
    return ForecastSnapshot(
        archived_at=get_current_timestamp(),
        keys=panel.keys,
        bounds=panel.period_edges[panel.history_length :][: horizon + 1],
        naive=np.pad(naive_values[:, :horizon], ((0, panel.series_count - len(naive_values)), (0, 0))),
        statistical=base_plan.statistical_values[:, :horizon],
        adjusted=plan.values[:, :horizon],
        prices=prices,
        reason_indices=reason_indices[:, :horizon],
        reasons=tuple(adjusted_forecast.index_by_reason),
    )


def create_backtest_snapshots(plan: Plan) -> list[ForecastSnapshot]:
    result = plan.result
    panel = result.history
    snapshots = []
    for window, fold, naive_fold in zip(
        result.backtest.windows, result.effective.folds, result.backtest.baseline.folds, strict=True
    ):
        prices = None
        if plan.base_plan.price_column:
            cells = np.arange(panel.series_count), np.arange(window.cutoff, window.end)
            prices = plan.base_plan.compute_unit_values(Measure.REVENUE, *cells)
        snapshots.append(
            ForecastSnapshot(
                archived_at="",
                keys=panel.keys,
                bounds=panel.period_edges[window.cutoff : window.end + 1],
                naive=naive_fold.values,
                statistical=fold.values,
                adjusted=fold.values,
                prices=prices,
                reason_indices=np.full(fold.values.shape, -1),
                reasons=(),
            )
        )
    return snapshots


def align_snapshot(plan: Plan, snapshot: ForecastSnapshot) -> tuple[Ints, Ints]:
    """Return the index in ``plan.panel`` of each series and each period of ``snapshot``, or -1 if it has none."""
    series_codes, snapshot_codes = plan.base_plan.series_lookup.match_keys(snapshot.keys)
    if len(np.unique(series_codes)) < len(series_codes):
        # The panel now has finer keys than the snapshot, so no series corresponds to a snapshot row.
        return np.full(len(snapshot_codes), -1), np.full(len(snapshot.bounds) - 1, -1)
    edge_indices = pd.Index(plan.panel.period_edges).get_indexer(snapshot.bounds)
    is_same_period = (edge_indices[:-1] >= 0) & (np.diff(edge_indices) == 1)
    series_indices = pd.Index(series_codes).get_indexer(snapshot_codes)
    return series_indices, np.where(is_same_period, edge_indices[:-1], -1)


def compute_snapshot_amounts(snapshot: ForecastSnapshot, measure: Measure) -> Floats:
    """Return the archived final forecast in ``measure``. It is NaN if the unit values were not archived."""
    units = snapshot.adjusted.astype(float)
    if measure is Measure.UNITS:
        return units
    if measure is Measure.REVENUE and snapshot.prices is not None:
        return units * snapshot.prices
    return np.full_like(units, np.nan)
