"""``query_plan``: the one aggregation from which every chart, grid, table and report takes its numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.common.arrays import Floats, Ints, sum_across_series
from core.common.labelled_enum import LabelledEnum
from core.pipeline.planning_config import Measure
from core.planning.amounts import compute_forecast_cells, sum_forecast
from core.planning.bounds import PlanBounds, compute_width_scales
from core.planning.budget import BudgetComparison
from core.planning.last_year import LastYearComparison
from core.planning.plan import Plan
from core.planning.snapshots import align_snapshot, compute_snapshot_amounts
from core.timeseries.dates import Dates
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Level, Selection
from core.timeseries.resampler import PeriodResampler

# Sums are rounded to this many decimal places, which hides the noise of adding binary fractions.
DECIMAL_PLACES = 6
MAX_FINE_AMOUNT = 1e8
# An adjustment below this share of the baseline is the rounding error of a float32 forecast.
MIN_RELATIVE_ADJUSTMENT = 1e-7


class PlanLine(LabelledEnum):
    """A quantity that a query can return. It is NaN in the date ranges where it does not apply."""

    ACTUALS = "actuals", "Actuals"
    # The selected model's forecast, before any override or new item.
    BASELINE = "baseline", "Baseline forecast"
    ADJUSTMENT = "adjustment", "Override"
    # The adjusted forecast alone.
    FORECAST = "forecast", "Still to come"
    # The actuals so far, plus the adjusted forecast for the rest of the range. The bounds are around it.
    FINAL = "final", "Final forecast"
    LOWER_80 = "lower_80", "Low (80%)"
    UPPER_80 = "upper_80", "High (80%)"
    LOWER_95 = "lower_95", "Low (95%)"
    UPPER_95 = "upper_95", "High (95%)"
    # The actuals between the ranges' ``prior_year_edges``.
    LAST_YEAR = "last_year", "Last year"
    # A variance is like for like: it leaves out what only one side has. Its base is the rest of the reference.
    LAST_YEAR_VARIANCE = "last_year_variance", "On last year"
    LAST_YEAR_BASE = "last_year_base", "Last year compared"
    # The final forecast that the latest update archived, at its own prices, for the series that still exist.
    PREVIOUS = "previous", "Previous forecast"
    BUDGET = "budget", "Budget"
    BUDGET_VARIANCE = "budget_variance", "On budget"
    BUDGET_BASE = "budget_base", "Budget compared"
    # The selected model's predictions for its backtest windows.
    BACKTEST = "backtest", "Backtest"
    # True where every forecast cell of the range is locked.
    IS_LOCKED = "is_locked", "Locked"


BOUND_LINES = (PlanLine.LOWER_80, PlanLine.UPPER_80, PlanLine.LOWER_95, PlanLine.UPPER_95)
REPORT_LINES = (
    PlanLine.ACTUALS,
    PlanLine.BASELINE,
    PlanLine.ADJUSTMENT,
    PlanLine.FINAL,
    PlanLine.LOWER_80,
    PlanLine.UPPER_80,
    PlanLine.LAST_YEAR,
    PlanLine.BUDGET,
)
VARIANCE_LINES = (PlanLine.LAST_YEAR_VARIANCE, PlanLine.BUDGET_VARIANCE)


@dataclass(frozen=True, eq=False)
class PlanAggregate:
    """A query's result. Each line is groups × date ranges."""

    plan: Plan
    # None if the groups are series.
    level: Level | None
    date_ranges: DateRanges
    measure: Measure
    lines: dict[PlanLine, Floats]

    def __getitem__(self, line: PlanLine) -> Floats:
        return self.lines[line]

    @property
    def populated_lines(self) -> dict[PlanLine, Floats]:
        """The lines that have at least one value."""
        return {line: values for line, values in self.lines.items() if not np.isnan(values).all()}


def query_plan(
    plan: Plan,
    group_by: Level | Selection | Ints | None,
    date_ranges: DateRanges,
    lines: Sequence[PlanLine] = REPORT_LINES,
    measure: Measure = Measure.UNITS,
    decimal_places: int | None = DECIMAL_PLACES,
    has_whole_first_period: bool = False,
) -> PlanAggregate:
    """Sum ``lines`` by group and date range, in ``measure``.

    ``group_by`` is a level of ``plan.panel`` for all of its groups, a Selection for one row, the indices of
    some series, or None for every series.
    A ``decimal_places`` of None leaves the values unrounded. With ``has_whole_first_period``, a
    forecast period that has begun is forecast whole, and its actuals so far are not used.
    """
    level: Level | None
    series_indices = group_index = None
    if isinstance(group_by, np.ndarray):
        level, series_indices = None, group_by
    elif isinstance(group_by, Selection):
        group_index = group_by.row
        level = plan.panel.total_level if group_index is None else plan.panel.get_level(group_by.columns)
    else:
        level = group_by
    cutoff = plan.horizon_start if has_whole_first_period else plan.actuals_end
    aggregator = _Aggregator(
        plan, level, group_index, date_ranges, measure, decimal_places, cutoff, series_indices
    )
    return PlanAggregate(
        plan, level, date_ranges, measure, {line: aggregator.compute_line(line) for line in lines}
    )


def compute_adjustment(forecast: Floats, baseline: Floats) -> Floats:
    change = forecast - baseline
    return np.where(abs(change) <= MIN_RELATIVE_ADJUSTMENT * abs(baseline), 0, change)


def query_quantiles(plan: Plan, probabilities: Sequence[float]) -> dict[float, Floats]:
    """Return series × horizon for each of ``probabilities``: the quantiles around the final forecast, in units."""
    if not probabilities:
        return {}
    cells = plan.base_plan.source_indices, slice(plan.result.dataset.horizon)
    baseline = plan.result.forecast.values[cells].astype(float)
    adjusted = plan.values[:, cells[1]]
    scales = compute_width_scales(adjusted, baseline)
    quantiles = plan.result.calibrator.compute_period_quantiles(probabilities)
    return {
        probability: adjusted + (values[cells] - baseline) * scales
        for probability, values in zip(probabilities, quantiles, strict=True)
    }


@dataclass(frozen=True, eq=False)
class _Aggregator:
    """Computes the lines of one query, and shares the sums that several of them need."""

    plan: Plan
    level: Level | None
    # The only group of ``level`` to compute, or None for all of them.
    group_index: int | None
    date_ranges: DateRanges
    measure: Measure
    decimal_places: int | None
    # Where the actuals end and the forecast begins.
    cutoff: np.datetime64
    # The only series to compute, in ascending order, if there is no level.
    selected_series: Ints | None

    def compute_line(self, line: PlanLine) -> Floats:
        match line:
            case PlanLine.ACTUALS:
                return self._actuals
            case PlanLine.BASELINE:
                return self._baseline
            case PlanLine.FORECAST:
                return self._adjusted
            case PlanLine.ADJUSTMENT:
                return self._round_values(compute_adjustment(self._adjusted, self._baseline))
            case PlanLine.FINAL:
                return np.where(np.isnan(self._adjusted), self._actuals, self._add_actuals(self._adjusted))
            case PlanLine.LAST_YEAR:
                return self._sum_actuals(self.date_ranges.prior_year_edges)
            case PlanLine.LAST_YEAR_VARIANCE | PlanLine.LAST_YEAR_BASE:
                outlook, base = self._compared_last_year
                return self._round_values(base if line is PlanLine.LAST_YEAR_BASE else outlook - base)
            case PlanLine.PREVIOUS:
                return self._compute_previous_forecast()
            case PlanLine.BUDGET | PlanLine.BUDGET_VARIANCE | PlanLine.BUDGET_BASE:
                return self._compute_budget(line)
            case PlanLine.BACKTEST:
                return self._compute_backtest()
            case PlanLine.IS_LOCKED:
                forecast = self.plan.adjusted_forecast
                is_unlocked = ~forecast.locked_mask[self._series_indices] & (
                    forecast.edges[:-1] >= self.cutoff
                )
                return self._resample_cells(is_unlocked.astype(float), forecast.edges) == 0
            case _:
                return self._add_actuals(self._future_bounds[line.value])

    @cached_property
    def _series_indices(self) -> Ints:
        if self.selected_series is not None:
            return self.selected_series
        if self.group_index is None:
            return np.arange(self.plan.panel.series_count)
        if self.level:
            return np.flatnonzero(self.level.group_indices == self.group_index)
        return np.array([self.group_index])

    @cached_property
    def _actuals(self) -> Floats:
        return self._sum_actuals(np.minimum(self.date_ranges.edges, self.cutoff))

    @cached_property
    def _baseline(self) -> Floats:
        panel = self.plan.panel
        edges = panel.period_edges[panel.history_length :]
        remaining_edges = np.maximum(edges, self.cutoff)
        units = self.plan.base_plan.statistical_values[self._series_indices]
        return self._sum_forecast(
            units * (np.diff(remaining_edges) / np.diff(edges)),
            remaining_edges,
            panel.history_length + np.arange(panel.horizon),
        )

    @cached_property
    def _adjusted(self) -> Floats:
        cells = compute_forecast_cells(self.plan, self.measure, self._series_indices, self.cutoff)
        return self._round_values(self._resample_cells(*cells))

    @cached_property
    def _compared_last_year(self) -> list[Floats]:
        comparison = LastYearComparison(self.plan, self.measure, self._series_indices, self.date_ranges)
        return list(map(self._sum_by_group, comparison.compute_amounts(self.measure)))

    @cached_property
    def _budget_comparison(self) -> BudgetComparison | None:
        budget = self.plan.plan_config.finance.budget
        if not budget or budget.measure is not self.measure:
            return None
        return BudgetComparison(self.plan, budget, self.date_ranges.edges)

    @cached_property
    def _future_bounds(self) -> dict[str, Floats]:
        """The interval bounds of ``_adjusted``. They are calibrated in units, on each group's own errors."""
        result = self.plan.result
        horizon = result.dataset.horizon
        horizon_edges = result.history.period_edges[result.history.history_length :][: horizon + 1]
        future_indices = np.flatnonzero(self.date_ranges.edges[1:] > horizon_edges[0])
        future_edges = self.date_ranges.edges[future_indices[0] :]
        resampler = None
        if not np.array_equal(future_edges, horizon_edges):
            resampler = PeriodResampler.build_from_boundaries(horizon_edges, future_edges)
        bounds = PlanBounds(self.plan, resampler, len(future_indices))
        adjusted = np.nan_to_num(self._adjusted[:, future_indices])
        if self.level is None:
            widths = bounds.compute_series_widths(self._series_indices, adjusted)
        else:
            series_values = None
            if self.plan.is_adjusted or self.measure is not Measure.UNITS:
                series_values = np.nan_to_num(
                    sum_forecast(self.plan, self.measure, self._series_indices, future_edges, self.cutoff)
                )
            widths = bounds.compute_group_widths(self.level, self._series_indices, adjusted, series_values)
        full_bounds = {name: np.full_like(self._adjusted, np.nan) for name in widths}
        for name, bound in full_bounds.items():
            bound[:, future_indices] = self._adjusted[:, future_indices] + widths[name]
        return full_bounds

    def _compute_previous_forecast(self) -> Floats:
        snapshots = self.plan.plan_config.snapshots
        if not snapshots:
            return np.full_like(self._adjusted, np.nan)
        snapshot = snapshots[-1]
        series_indices, _ = align_snapshot(self.plan, snapshot)
        is_matched = series_indices >= 0
        amounts = np.full((self.plan.panel.series_count, len(snapshot.bounds) - 1), np.nan)
        amounts[series_indices[is_matched]] = compute_snapshot_amounts(snapshot, self.measure)[is_matched]
        return self._round_values(self._resample_cells(amounts[self._series_indices], snapshot.bounds))

    def _compute_budget(self, line: PlanLine) -> Floats:
        if not (comparison := self._budget_comparison):
            return np.full_like(self._adjusted, np.nan)
        amounts = comparison.amounts
        if line is not PlanLine.BUDGET:
            outlook, base = comparison.compared_amounts
            amounts = base if line is PlanLine.BUDGET_BASE else outlook - base
        amounts = self._round_values(comparison.sum_by_group(amounts, self.level))
        if self.selected_series is not None:
            return amounts[self.selected_series]
        return amounts if self.group_index is None else amounts[[self.group_index]]

    def _compute_backtest(self) -> Floats:
        result = self.plan.result
        if not result.backtest.splits:
            return np.full_like(self._adjusted, np.nan)
        fold_periods = result.backtest.period_indices
        period_indices = np.arange(fold_periods[0], fold_periods[-1] + 1)
        predictions = np.full((len(self._series_indices), len(period_indices)), np.nan)
        # New items come after the result's series, and have no backtest.
        result_series = self._series_indices[self._series_indices < result.history.series_count]
        fold_predictions = result.effective.fold_predictions[result_series]
        predictions[: len(result_series), fold_periods - fold_periods[0]] = fold_predictions
        edges = self.plan.panel.period_edges[fold_periods[0] : fold_periods[-1] + 2]
        return self._sum_forecast(predictions, edges, period_indices)

    def _sum_forecast(self, units: Floats, cell_edges: Dates, period_indices: Ints) -> Floats:
        """``units`` is the selected series × cells. Each cell lies within its period in ``period_indices``."""
        unit_values = self.plan.base_plan.compute_unit_values(
            self.measure, self._series_indices, period_indices
        )
        return self._round_values(self._resample_cells(units * unit_values, cell_edges))

    def _sum_actuals(self, edges: Dates) -> Floats:
        base_plan = self.plan.base_plan
        if self.measure is Measure.UNITS and self.level and not self.level.columns:
            return self._round_values(base_plan.actuals.sum_total_units(edges))
        sums = base_plan.sum_actuals(self.measure, self._series_indices, edges)
        return self._round_values(self._sum_by_group(sums))

    def _resample_cells(self, values: Floats, cell_edges: Dates) -> Floats:
        resampler = PeriodResampler.build_from_boundaries(cell_edges, self.date_ranges.edges)
        return resampler.resample_values(self._sum_by_group(values))

    def _sum_by_group(self, values: Floats) -> Floats:
        if self.group_index is not None:
            return sum_across_series(values)[None]
        return self.level.sum_by_group(values) if self.level else values

    def _add_actuals(self, future_values: Floats) -> Floats:
        return self._round_values(future_values + np.nan_to_num(self._actuals))

    def _round_values(self, values: Floats) -> Floats:
        if self.decimal_places is None:
            return values
        # A sum of a billion has float64 noise in its sixth decimal place.
        return (
            np.where(abs(values) < MAX_FINE_AMOUNT, values.round(self.decimal_places), values.round(2)) + 0.0
        )
