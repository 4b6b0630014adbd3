"""Ranks series for review by the volume that is at stake over the horizon."""

import numpy as np
import pandas as pd

from core.common.arrays import Floats, count_observed, divide_safely
from core.evaluation.backtest import FALLBACK_SOURCES, Backtest, ModelResult
from core.models.forecast import ForecastSource
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.planning.plan import build_plan
from core.planning.query import PlanLine, query_plan

# A persistent backtest bias raises an alert above this fraction of the actuals.
BIAS_THRESHOLD = 0.2
# A year-over-year change raises an alert above this fraction of last year's actuals.
YEARLY_CHANGE_THRESHOLD = 0.3
MAX_ALERTS = 200


def rank_series_alerts(result: ForecastResult) -> pd.DataFrame:
    """Return each series' alert with the largest volume, in descending order and indexed by series index."""
    horizon = result.dataset.horizon
    volumes_by_alert = compute_forecast_alerts(result)
    if result.backtest.splits:
        volumes_by_alert |= _compute_backtest_alerts(result.backtest, result.effective, horizon)
    alert_labels = np.array(list(volumes_by_alert))
    volumes = np.array(list(volumes_by_alert.values()))
    table = pd.DataFrame(
        {
            "Series": result.history.series_names,
            "Why": alert_labels[volumes.argmax(axis=0)],
            "At stake": volumes.max(axis=0),
        }
    )
    return table[table["At stake"] > 0].nlargest(MAX_ALERTS, "At stake")


def compute_forecast_alerts(result: ForecastResult) -> dict[str, Floats]:
    """Return the volume per series of each alert that needs no backtest. It applies where that is positive."""
    forecast_values = result.forecast.values[:, : result.dataset.horizon].astype(float)
    is_fallback = np.isin(result.forecast.sources, [*FALLBACK_SOURCES, ForecastSource.PEERS])
    return {"Fell back": np.abs(forecast_values).sum(axis=1) * is_fallback} | _compute_yearly_change_alerts(
        result
    )


def _compute_yearly_change_alerts(result: ForecastResult) -> dict[str, Floats]:
    """Return the volume per series by alert label, like for like."""
    plan = build_plan(result, PlanConfig())
    date_ranges = plan.build_horizon_range(plan.panel.period.periods_per_year)
    aggregate = query_plan(plan, None, date_ranges, [PlanLine.LAST_YEAR_VARIANCE, PlanLine.LAST_YEAR_BASE])
    change = np.nansum(aggregate[PlanLine.LAST_YEAR_VARIANCE], axis=1)
    last_year = np.nansum(np.abs(aggregate[PlanLine.LAST_YEAR_BASE]), axis=1)
    is_large = np.abs(change) > YEARLY_CHANGE_THRESHOLD * last_year
    return {"Far above last year": change * is_large, "Far below last year": -change * is_large}


def _compute_backtest_alerts(
    backtest: Backtest, model_result: ModelResult, horizon: int
) -> dict[str, Floats]:
    """Return the volume per series by alert label: the mean backtest error per period × ``horizon``."""
    errors = model_result.fold_predictions - backtest.actuals
    baseline_errors = backtest.baseline.fold_predictions - backtest.actuals
    horizon_scale = divide_safely(np.float64(horizon), count_observed(errors), 0)
    fold_biases = np.nansum(errors.reshape(len(errors), len(backtest.splits), -1), axis=2)
    bias = fold_biases.sum(axis=1)
    has_consistent_sign = (fold_biases * bias[:, None] > 0).all(axis=1)
    is_large = np.abs(bias) > BIAS_THRESHOLD * np.nansum(np.abs(backtest.actuals), axis=1)
    is_persistent = has_consistent_sign & is_large
    return {
        "Has run high": bias * is_persistent * horizon_scale,
        "Has run low": -bias * is_persistent * horizon_scale,
        # Only the error in excess of the seasonal naive baseline's counts.
        "Poor backtest": np.nansum(np.abs(errors) - np.abs(baseline_errors), axis=1) * horizon_scale,
    }
