"""The orders of a plan: a quantity for each series, and the figures behind it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.common.arrays import Bools, Floats, Ints, divide_safely
from core.common.labelled_enum import LabelledEnum
from core.common.notices import Notice, format_count
from core.common.progress import Progress
from core.ingestion.config import InventoryField
from core.ingestion.dataset import Dataset
from core.ingestion.inventory.reader import UNUSED_INVENTORY_CAUSE
from core.pipeline.order_settings import OrderConfig
from core.pipeline.planning_config import Measure
from core.planning.bounds import compute_width_scales
from core.planning.plan import Plan
from core.replenishment.calibration import Calibration, TypicalPolicy, calibrate_policy, get_replay_folds
from core.replenishment.demand import DEMAND_QUANTILES, DemandForecast, build_demand_forecast
from core.replenishment.inputs import ItemParameters, describe_series, find_row_series, has_stock
from core.replenishment.policy import (
    TIME_TOLERANCE,
    OrderObjective,
    Policy,
    Requirements,
    Supply,
    compute_critical_ratios,
    compute_requirements,
    round_to_packs,
)
from core.replenishment.stock import Timeline, build_supply, find_order_day

Field = InventoryField


class OrderStatus(LabelledEnum):
    """In order of urgency."""

    SHORT = "short", "Running out"
    ORDER = "order", "To order"
    NO_STOCK_FIGURE = "no_stock_figure", "Stock unknown"
    NO_LEAD_TIME = "no_lead_time", "No lead time"
    BEYOND_HORIZON = "beyond_horizon", "Needs forecast"
    PLACED = "placed", "Placed"
    COVERED = "covered", "Covered"
    EXCESS = "excess", "Excess"


@dataclass(frozen=True, eq=False)
class OrderPlan:
    """Every array has a value for each series of ``plan.panel``, which is NaN where it cannot be computed."""

    plan: Plan
    parameters: ItemParameters
    demand: DemandForecast
    supply: Supply
    # With the targets as requested, before calibration.
    policy: Policy
    calibrations: dict[TypicalPolicy, Calibration]
    is_planned: Bools
    requirements: Requirements
    notices: tuple[Notice, ...]

    @property
    def timeline(self) -> Timeline:
        return Timeline(self.plan.panel)

    @cached_property
    def arrival_times(self) -> Floats:
        return self.supply.start_time + self.policy.lead_times

    @cached_property
    def end_times(self) -> Floats:
        """The end of the protection period, when the next order arrives."""
        return self.arrival_times + self.policy.review_periods

    @cached_property
    def _elapsed_demand(self) -> Floats:
        return self.demand.sum_until(np.full(len(self.is_planned), self.supply.start_time))

    @cached_property
    def lead_time_demand(self) -> Floats:
        return self.demand.sum_until(self.arrival_times) - self._elapsed_demand

    @cached_property
    def protection_demand(self) -> Floats:
        return self.demand.sum_until(self.end_times) - self._elapsed_demand

    @cached_property
    def on_order(self) -> Floats:
        """The open orders that are due within the protection period."""
        return self.supply.sum_due_before(np.nan_to_num(self.end_times, nan=np.inf))

    @property
    def lost_sales(self) -> Floats:
        """The demand that is expected to be lost before the order arrives, and so needs no stock."""
        return self.requirements.early_shortages * (not self.supply.has_backorders)

    @cached_property
    def safety_stock(self) -> Floats:
        """What the need holds beyond the mean demand, so that the figures behind it add up."""
        stock_position = self.supply.on_hand + self.on_order
        return self.requirements.needs + stock_position + self.lost_sales - self.protection_demand

    @property
    def reorder_points(self) -> Floats:
        return self.lead_time_demand + self.safety_stock

    @property
    def order_up_to_levels(self) -> Floats:
        return self.protection_demand + self.safety_stock

    @cached_property
    def pack_sizes(self) -> Floats:
        pack_sizes = self.parameters[Field.PACK_SIZE]
        return np.where(pack_sizes > 0, pack_sizes, self.demand.is_whole)

    def round_needs(self, needs: Floats) -> Floats:
        return round_to_packs(needs, self.parameters[Field.MINIMUM_ORDER], self.pack_sizes)

    @cached_property
    def suggested_quantities(self) -> Floats:
        return np.where(self.is_planned, self.round_needs(self.requirements.needs), np.nan)

    @cached_property
    def decisions(self) -> tuple[Floats, Floats]:
        """The quantity that the planner has typed or placed, and the due day of a placed one."""
        values = np.full((2, len(self.is_planned)), np.nan)
        if table := self.plan.plan_config.orders.decisions:
            series = find_row_series(self.plan.panel, table)
            values[:, series[series >= 0]] = table.values[[Field.QUANTITY, Field.DUE_DATE]][series >= 0].T
        return values[0], values[1]

    @property
    def is_placed(self) -> Bools:
        return ~np.isnan(self.decisions[1])

    @property
    def is_pending(self) -> Bools:
        """Whether there is a quantity to order that has not been placed."""
        return (self.quantities > 0) & ~self.is_placed

    @cached_property
    def quantities(self) -> Floats:
        return np.where(np.isnan(self.decisions[0]), self.suggested_quantities, self.decisions[0])

    @cached_property
    def unit_costs(self) -> Floats:
        """The item's own, or else that of the plan's cost column."""
        costs, base_plan = self.parameters[Field.UNIT_COST], self.plan.base_plan
        if not base_plan.cost_column:
            return costs
        covariate = base_plan.valuation.get_covariate(base_plan.cost_column)
        plan_costs = covariate.get_values(
            base_plan.source_indices, np.array([self.plan.panel.history_length])
        )
        return np.where(np.isnan(costs), plan_costs, costs)

    @property
    def has_costs(self) -> bool:
        return not np.isnan(self.unit_costs).all()

    @cached_property
    def order_values(self) -> Floats:
        return np.where(self.quantities == 0, 0, self.quantities * self.unit_costs).round(2)

    @cached_property
    def unit_prices(self) -> Floats:
        base_plan, panel = self.plan.base_plan, self.plan.panel
        if not base_plan.price_column:
            return np.full(panel.series_count, np.nan)
        series, periods = np.arange(panel.series_count), np.array([panel.history_length])
        return base_plan.compute_unit_values(Measure.REVENUE, series, periods)[:, 0]

    @cached_property
    def excess_units(self) -> Floats:
        """The stock and open orders beyond the order-up-to level and one more order of the usual size."""
        usual_orders = self.round_needs(self.protection_demand - self.lead_time_demand)
        surplus = self.supply.on_hand + self.on_order - np.maximum(self.order_up_to_levels, 0) - usual_orders
        return np.maximum(np.where(self.demand.is_whole, np.floor(surplus + 1e-3), surplus), 0)

    @cached_property
    def stock_out_times(self) -> Floats:
        """When the mean demand exceeds stock and open orders, or NaN if it does not within the horizon."""
        supply, series_count = self.supply, len(self.is_planned)
        # Each open order, and the end of the horizon, closes a span in which supply is constant.
        series = np.append(supply.order_series, np.arange(series_count))
        horizon = self.demand.means.shape[1]
        times = np.append(np.minimum(supply.order_times, horizon), np.full(series_count, horizon))
        quantities = np.append(supply.order_quantities, np.zeros(series_count))
        order = np.lexsort((times, series))
        series, times, quantities = series[order], times[order], quantities[order]
        earlier_quantities = quantities.cumsum() - quantities
        earlier_quantities -= earlier_quantities[np.searchsorted(series, series)]
        limits = (supply.on_hand + self._elapsed_demand)[series] + earlier_quantities
        is_short = (self.demand.sum_until(times, series) > limits + 1e-3) & (times > supply.start_time)
        short_series, first_spans = np.unique(series[is_short], return_index=True)
        lasting_times = self.demand.find_exhaustion_times(limits[is_short][first_spans], short_series)
        stock_out_times = np.full(series_count, np.nan)
        stock_out_times[short_series] = np.maximum(lasting_times, supply.start_time)
        return stock_out_times

    @cached_property
    def status_indices(self) -> Ints:
        """Indices into ``list(OrderStatus)``."""
        is_due = (self.quantities > 0) | (self.suggested_quantities > 0)
        conditions = {
            OrderStatus.PLACED: self.is_placed,
            OrderStatus.SHORT: is_due & (self.stock_out_times < self.arrival_times - TIME_TOLERANCE),
            OrderStatus.ORDER: is_due,
            OrderStatus.NO_STOCK_FIGURE: np.isnan(self.supply.on_hand),
            OrderStatus.NO_LEAD_TIME: np.isnan(self.policy.lead_times),
            OrderStatus.BEYOND_HORIZON: ~self.is_planned,
            OrderStatus.EXCESS: self.excess_units > 0,
        }
        statuses = list(OrderStatus)
        return np.select(
            list(conditions.values()),
            list(map(statuses.index, conditions)),
            statuses.index(OrderStatus.COVERED),
        )

    @cached_property
    def urgency_order(self) -> Ints:
        """The series by status, then by when they run out, then by size. A typed quantity moves no row."""
        values = np.nan_to_num(self.suggested_quantities * (self.unit_costs if self.has_costs else 1))
        return np.lexsort((-values, np.nan_to_num(self.stock_out_times, nan=np.inf), self.status_indices))


def count_required_periods(dataset: Dataset, config: OrderConfig) -> int:
    """Return the horizon that covers the longest lead time plus review period, or 0 without stock."""
    if not has_stock(dataset, config):
        return 0
    panel = dataset.panel
    policy = _build_policy(ItemParameters(panel, dataset, config))
    start_time = Timeline(panel).convert_to_times(np.array([find_order_day(dataset, config)]))[0]
    end_times = np.nan_to_num(start_time + policy.lead_times + policy.review_periods)
    return int(np.ceil(end_times.max() - TIME_TOLERANCE))


def compute_order_plan(plan: Plan, progress: Progress | None = None) -> OrderPlan:
    """Only the series whose inputs differ from those of the previous call for this panel are simulated."""
    panel, dataset = plan.panel, plan.result.dataset
    parameters = ItemParameters(panel, dataset, plan.plan_config.orders)
    supply, supply_notices = build_supply(parameters)
    policy = _build_policy(parameters)
    end_times = supply.start_time + policy.lead_times + policy.review_periods
    is_known = ~np.isnan(supply.on_hand + end_times)
    is_planned = is_known & (end_times <= panel.horizon + TIME_TOLERANCE)
    calibrations = _calibrate_objectives(plan, policy, is_planned, supply.has_backorders)
    shifts = np.zeros(len(OrderObjective))
    for typical, calibration in calibrations.items():
        shifts[typical.objective] = calibration.shift
    correlation = next(iter(calibrations.values()), Calibration()).correlation
    demand = _build_final_demand(plan, correlation)
    shifted_policy = policy.shift_targets(shifts[policy.objectives])
    requirements = _update_requirements(plan, demand, supply, shifted_policy, is_planned, progress)
    horizon_text = format_count(panel.horizon, panel.period.noun)
    notices = (
        *(notice for notice in dataset.notices if notice.cause == UNUSED_INVENTORY_CAUSE),
        *supply_notices,
        *parameters.notices,
        *describe_series(
            panel,
            np.isnan(policy.lead_times),
            "{} without a lead time",
            "No order is suggested until there is one.",
        ),
        *describe_series(
            panel,
            is_known & ~is_planned,
            f"{{}} to cover for longer than the forecast's {horizon_text}",
            "Running the forecast again extends it.",
        ),
    )
    return OrderPlan(
        plan, parameters, demand, supply, policy, calibrations, is_planned, requirements, notices
    )


def _build_policy(parameters: ItemParameters) -> Policy:
    period_days = parameters.panel.period.duration_days
    lead_times, review_periods = (
        (parameters[each] / period_days).round(9) for each in (Field.LEAD_TIME, Field.REVIEW_PERIOD)
    )
    critical_ratios = compute_critical_ratios(
        parameters[Field.HOLDING_COST] * period_days, parameters[Field.SHORTAGE_COST], review_periods
    )
    targets = [
        parameters[Field.SERVICE_LEVEL],
        parameters[Field.FILL_RATE],
        critical_ratios.clip(1e-6, 1 - 1e-6),
    ]
    return Policy(
        lead_times, review_periods, parameters.objectives, np.choose(parameters.objectives, targets)
    )


def _calibrate_objectives(
    plan: Plan, policy: Policy, is_planned: Bools, has_backorders: bool
) -> dict[TypicalPolicy, Calibration]:
    """Return a calibration for each objective in use, the most common one first."""
    result = plan.result
    calibrations = {}
    counts = np.bincount(policy.objectives[is_planned], minlength=len(OrderObjective))
    for objective in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        members = policy.select_series(is_planned & (policy.objectives == objective))
        lead_time, review_period, target = (
            float(np.quantile(values, 0.5, method="lower"))
            for values in (
                members.lead_times.round(),
                members.review_periods.round(),
                members.targets.round(4),
            )
        )
        target = min(max(target, 1e-4), 1 - 1e-4)
        typical = TypicalPolicy(
            OrderObjective(objective), lead_time, max(review_period, 1), target, has_backorders
        )
        calibrations[typical] = result.history.memoize_result(
            (typical, result.effective),
            lambda typical=typical: calibrate_policy(get_replay_folds(result)[1], typical),  # type: ignore[misc]
        )
    return calibrations


def _build_final_demand(plan: Plan, correlation: float) -> DemandForecast:
    """An override keeps the relative spread of the model's forecast."""
    result = plan.result

    def build_model_demand() -> DemandForecast:
        sample, _ = result.calibrator.get_masked_samples(None)
        quantiles = result.calibrator.compute_period_quantiles(list(DEMAND_QUANTILES.values()))
        return build_demand_forecast(sample, quantiles, result.history.period.season_length)

    demand = result.history.memoize_result((DemandForecast, result.effective), build_model_demand)
    model_demand = demand
    demand = result.history.memoize_result(
        (model_demand, correlation), lambda: replace(model_demand, correlation=correlation)
    )
    if not plan.is_adjusted:
        return demand
    demand = demand.select_series(plan.base_plan.source_indices)
    means = np.maximum(plan.values, 0, dtype=float)
    scales = compute_width_scales(means, demand.means)
    # The deviation of a forecast near zero is many times its mean, which would not hold at a real level.
    max_variations = np.maximum(1, divide_safely(demand.deviations, np.maximum(means, demand.means), 0))
    deviations = np.minimum(demand.deviations * scales, np.maximum(demand.deviations, max_variations * means))
    return replace(demand, means=means, deviations=deviations)


def _update_requirements(
    plan: Plan,
    demand: DemandForecast,
    supply: Supply,
    policy: Policy,
    is_planned: Bools,
    progress: Progress | None,
) -> Requirements:
    series_count = len(is_planned)
    order_moments = (
        np.bincount(supply.order_series, supply.order_quantities * supply.order_times**power, series_count)
        for power in range(3)
    )
    settings = np.array(
        [
            supply.on_hand,
            policy.lead_times,
            policy.review_periods,
            policy.objectives,
            policy.targets,
            *order_moments,
        ]
    )
    key = demand.correlation, supply.start_time, supply.has_backorders
    cache: dict[object, tuple] = plan.panel.memoize_result(Requirements, dict)
    is_changed = is_planned
    outputs = np.full((2, series_count), np.nan)
    if previous := cache.get(key):
        old_settings, old_demand, old_outputs = previous
        is_changed = (settings != old_settings).any(axis=0)
        if demand.means is not old_demand.means:
            is_changed |= (
                (demand.means != old_demand.means) | (demand.deviations != old_demand.deviations)
            ).any(axis=1)
        outputs = np.where(is_changed, np.nan, old_outputs)
    if len(rows := np.flatnonzero(is_changed & is_planned)):
        changed = compute_requirements(
            demand.select_series(rows), supply.select_series(rows), policy.select_series(rows), progress
        )
        outputs[:, rows] = changed.needs, changed.early_shortages
    cache.clear()
    cache[key] = settings, demand, outputs
    return Requirements(*outputs)
