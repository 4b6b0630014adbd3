"""Compares archived forecasts with later actuals, and measures the value that the model and overrides added."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, divide_safely, sum_across_series, take_with_default
from core.common.formatting import format_localized
from core.common.notices import format_count
from core.pipeline.planning_config import ForecastSnapshot, Measure
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.planning.snapshots import align_snapshot, compute_snapshot_amounts, create_backtest_snapshots
from core.timeseries.resampler import PeriodResampler

FORECAST_STAGES = ("Naive", "Baseline", "Final")
NOT_OVERRIDDEN_LABEL = "Not overridden"
MAX_WATERFALL_VERSIONS = 24
MAX_WATERFALL_PERIODS = 400


@dataclass(frozen=True, eq=False)
class AccuracyTracking:
    """Errors are absolute, per series and period. A stage's value added is its reduction of the total error."""

    # It has a row for each archived value that now has an actual.
    errors: pd.DataFrame

    def summarize_by_column(self, column: str) -> pd.DataFrame:
        """Return the accuracy for each value of ``column``, which is "Version", "Periods ahead" or "Reason"."""
        error_sums = self.errors.groupby(column, observed=True).sum(numeric_only=True)
        return _build_accuracy_table(error_sums).reset_index()

    def summarize_by_series(self, names: list[str]) -> pd.DataFrame:
        """Return the plan and its accuracy for each series, by series index, with the largest error first."""
        error_sums = (
            self.errors.groupby("Series").sum(numeric_only=True).sort_values("Final", ascending=False)
        )
        table = _build_accuracy_table(error_sums).rename_axis(None)
        table.insert(0, "Series", [names[index] for index in table.index])
        table.insert(1, "Forecast", (error_sums["Actual"] + error_sums["Signed error"]).round(6))
        return table

    def summarize_total(self) -> pd.Series:
        error_sums = self.errors.sum(numeric_only=True).to_frame().T
        return _build_accuracy_table(error_sums).iloc[0]

    def describe_accuracy(self, plan: Plan, measure: Measure) -> str:
        if self.errors.empty:
            return (
                "No archived forecast has actuals yet. "
                "Each update with new data archives the forecast before it."
            )
        summary = self.summarize_total()
        naive_error, statistical_error, adjusted_error = (
            format_localized(summary[f"{stage} error, %"], ".1f") for stage in FORECAST_STAGES
        )
        noun = "archived forecast" if plan.plan_config.snapshots else "test"
        snapshot_count_text = format_count(self.errors["Version"].nunique(), noun)
        description = (
            f"Over {snapshot_count_text}, the forecast error was {naive_error}% for seasonal naive, "
            f"{statistical_error}% for the baseline forecast and {adjusted_error}% for the final forecast."
        )
        if not plan.plan_config.snapshots:
            return (
                f"This is the backtest, because no archived forecast has actuals yet. Over {snapshot_count_text}, the "
                f"forecast error was {naive_error}% for seasonal naive, and {statistical_error}% for the baseline."
            )
        if value_added := summary["Value added by overrides"]:
            verb = "took away" if value_added > 0 else "added"
            amount_text = format_localized(abs(value_added), ",.0f")
            measure_label = plan.base_plan.get_measure_label(measure).lower()
            description += f" Overrides {verb} {amount_text} of error, in {measure_label}."
        return description


def _build_accuracy_table(error_sums: pd.DataFrame) -> pd.DataFrame:
    """Convert sums of ``AccuracyTracking.errors`` to value added and to percentages of the absolute actuals."""
    absolute_actuals = error_sums["Absolute actual"].to_numpy(float)

    def compute_percentage(column: str) -> Floats:
        return 100 * divide_safely(error_sums[column].to_numpy(float), absolute_actuals)

    return pd.DataFrame(
        {
            PlanLine.ACTUALS.label: error_sums["Actual"],
            **{f"{stage} error, %": compute_percentage(stage) for stage in FORECAST_STAGES},
            "Bias, %": compute_percentage("Signed error"),
            "Value added by the model": error_sums["Naive"] - error_sums["Baseline"],
            "Value added by overrides": error_sums["Baseline"] - error_sums["Final"],
        }
    ).round(6)


def list_tracked_forecasts(plan: Plan) -> Sequence[ForecastSnapshot]:
    """Return the archived forecasts or, before the first update, those of the backtest."""
    return plan.plan_config.snapshots or create_backtest_snapshots(plan)


def build_waterfall_table(plan: Plan, measure: Measure, series_mask: Bools) -> pd.DataFrame:
    """Return a row for each successive forecast of the series' total, and one of actuals, with a column per period."""
    snapshots = list_tracked_forecasts(plan)[-MAX_WATERFALL_VERSIONS:]
    ranges = plan.build_date_ranges(plan.panel.period, snapshots[0].bounds[0] if snapshots else None)
    rows = {}
    for snapshot in snapshots:
        series_indices, _ = align_snapshot(plan, snapshot)
        amounts = compute_snapshot_amounts(snapshot, measure)[
            (series_indices >= 0) & series_mask[series_indices]
        ]
        resampler = PeriodResampler.build_from_boundaries(snapshot.bounds, ranges.edges)
        rows[snapshot.name] = resampler.resample_values(sum_across_series(amounts)[None])[0]
    aggregate = query_plan(plan, None, ranges, [PlanLine.FORECAST, PlanLine.ACTUALS], measure)
    rows["Final forecast now"] = sum_across_series(aggregate[PlanLine.FORECAST][series_mask])
    rows[PlanLine.ACTUALS.label] = sum_across_series(aggregate[PlanLine.ACTUALS][series_mask])
    table = pd.DataFrame(list(rows.values()), columns=ranges.titles).iloc[:, :MAX_WATERFALL_PERIODS]
    table.insert(0, "Version", list(rows))
    return table


def evaluate_snapshots(
    plan: Plan,
    measure: Measure,
    series_mask: Bools | None = None,
    snapshots: Sequence[ForecastSnapshot] | None = None,
) -> AccuracyTracking:
    """Evaluate ``snapshots``, by default the archived ones, on the series in ``series_mask``, by default all.

    Revenue and margin use the actual unit values for forecasts too, so only errors in units contribute.
    """
    tables = [
        _compute_snapshot_errors(plan, snapshot, measure, series_mask)
        for snapshot in (plan.plan_config.snapshots if snapshots is None else snapshots)
    ]
    return AccuracyTracking(pd.concat(tables, ignore_index=True) if tables else pd.DataFrame())


def _compute_snapshot_errors(
    plan: Plan, snapshot: ForecastSnapshot, measure: Measure, series_mask: Bools | None
) -> pd.DataFrame:
    """Return a row for each value of ``snapshot`` that has an observed actual."""
    series_indices, period_indices = align_snapshot(plan, snapshot)
    is_selected = series_indices >= 0
    if series_mask is not None:
        is_selected &= series_mask[series_indices]
    snapshot_rows = np.flatnonzero(is_selected)
    horizon_steps = np.flatnonzero((period_indices >= 0) & (period_indices < plan.panel.history_length))
    cells = np.ix_(snapshot_rows, horizon_steps)
    series_indices = series_indices[snapshot_rows]
    period_indices = period_indices[horizon_steps]
    date_ranges = plan.build_calendar_ranges(start=snapshot.bounds[0], end=snapshot.bounds[-1])
    range_indices = np.searchsorted(date_ranges.edges, snapshot.bounds[horizon_steps])

    def query_actuals(measure: Measure) -> Floats:
        aggregate = query_plan(plan, None, date_ranges, [PlanLine.ACTUALS], measure, decimal_places=None)
        return aggregate[PlanLine.ACTUALS][np.ix_(series_indices, range_indices)]

    actual_units = query_actuals(Measure.UNITS)
    # A launch that has no row has sold nothing.
    is_launch = ~snapshot.statistical[snapshot_rows].any(axis=1, keepdims=True) & (
        snapshot.adjusted[cells] != 0
    )
    actual_units = np.where(is_launch, np.nan_to_num(actual_units), actual_units)
    unit_values = plan.base_plan.compute_unit_values(measure, series_indices, period_indices)
    is_observed = ~np.isnan(actual_units + unit_values)
    actuals = np.nan_to_num(query_actuals(measure)[is_observed])

    def compute_errors(forecast: Floats) -> Floats:
        return ((forecast[cells] - actual_units) * unit_values)[is_observed]

    reasons = take_with_default(
        np.array(snapshot.reasons, object), snapshot.reason_indices[cells][is_observed], NOT_OVERRIDDEN_LABEL
    )
    stage_forecasts = zip(
        FORECAST_STAGES, (snapshot.naive, snapshot.statistical, snapshot.adjusted), strict=True
    )
    return pd.DataFrame(
        {
            "Version": snapshot.name,
            "Periods ahead": np.broadcast_to(horizon_steps + 1, is_observed.shape)[is_observed],
            "Reason": reasons,
            "Series": np.broadcast_to(series_indices[:, None], is_observed.shape)[is_observed],
            "Period": np.broadcast_to(period_indices, is_observed.shape)[is_observed],
            "Is launch": is_launch[is_observed],
            "Actual": actuals,
            "Absolute actual": abs(actuals),
            "Signed error": compute_errors(snapshot.adjusted),
            **{stage: abs(compute_errors(forecast)) for stage, forecast in stage_forecasts},
        }
    )
