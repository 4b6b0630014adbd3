"""What a planner checks before trusting the orders: the price of service, and a replay beside a rule of cover."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from core.common.arrays import Floats, divide_safely
from core.common.formatting import format_compact_number, format_fixed, format_percent
from core.common.notices import format_count
from core.common.progress import Progress
from core.ingestion.config import InventoryField
from core.replenishment.calibration import calibrate_policy, get_replay_folds
from core.replenishment.orders import OrderPlan
from core.replenishment.policy import OrderObjective, Supply, iter_simulated_cycles, select_quantiles
from core.replenishment.replay import (
    ReplayOutcome,
    create_cover_rule,
    create_policy_rule,
    replay_rule,
    round_to_periods,
)

CURVE_SERVICE_LEVELS = (0.5, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
# A rule of cover holds these multiples of the lead time plus review period.
COVER_FACTORS = (1, 7 / 6, 4 / 3, 5 / 3, 2, 3)
POLICY_LABEL = "Shelfcast"
NO_REPLAY_MESSAGE = "There is no replay, because the backtest is shorter than the lead times."


@dataclass(frozen=True, eq=False)
class ReplayComparison:
    summary: str
    # A row for the policy and one for each rule of cover.
    table: pd.DataFrame


def get_stock_weights(orders: OrderPlan) -> Floats:
    """Stock is valued at cost, without the items that have none, or counted in units if no item has one."""
    return np.nan_to_num(orders.unit_costs) if orders.has_costs else np.ones(len(orders.is_planned))


def compute_service_curve(orders: OrderPlan, progress: Progress) -> pd.DataFrame:
    """Return the mean stock and the fill rate if every item had each cycle service level, before pack sizes."""
    rows = np.flatnonzero(orders.is_planned)
    policy = replace(
        orders.policy.select_series(rows), objectives=np.full(len(rows), OrderObjective.CYCLE_SERVICE)
    )
    supply = Supply(np.zeros(len(rows)), start_time=orders.supply.start_time, has_backorders=True)
    weights = get_stock_weights(orders)[rows]
    review_demand = (orders.protection_demand - orders.lead_time_demand)[rows]
    stock_values, shortages = np.zeros((2, len(CURVE_SERVICE_LEVELS)))
    for cycle in iter_simulated_cycles(orders.demand.select_series(rows), supply, policy):
        progress.check_cancelled()
        sorted_needs = np.sort(cycle.needs, axis=1)
        mean_needs = sorted_needs.mean(axis=1)
        for index, service_level in enumerate(CURVE_SERVICE_LEVELS):
            levels = select_quantiles(sorted_needs, np.full(len(cycle.rows), service_level))
            closing_stock = np.maximum(levels[:, None] - sorted_needs, 0).mean(axis=1)
            short_units = np.minimum(closing_stock + mean_needs - levels, review_demand[cycle.rows])
            stock_values[index] += weights[cycle.rows] @ (
                closing_stock + (review_demand[cycle.rows] - short_units) / 2
            )
            shortages[index] += short_units.sum()
    return pd.DataFrame(
        {
            "Cycle service level %": 100 * np.array(CURVE_SERVICE_LEVELS),
            "Fill rate %": 100 * (1 - divide_safely(shortages, review_demand.sum(), 0)),
            "Average stock": stock_values,
        }
    )


def compare_with_cover_rules(orders: OrderPlan, progress: Progress) -> ReplayComparison:
    """Replay the last backtest fold with each item's own parameters. Only the earlier folds calibrate the policy."""
    sample_rows, folds = get_replay_folds(orders.plan.result)
    if not (folds and orders.calibrations):
        return ReplayComparison(NO_REPLAY_MESSAGE, pd.DataFrame())
    fold, (_, earlier_folds) = folds[-1], get_replay_folds(orders.plan.result, stop=-1)
    lead_times = orders.policy.lead_times[sample_rows].round()
    fold_rows = np.flatnonzero(orders.is_planned[sample_rows] & (lead_times < fold.actuals.shape[1]))
    if not len(fold_rows):
        return ReplayComparison(NO_REPLAY_MESSAGE, pd.DataFrame())
    fold, rows = fold.select_series(fold_rows), sample_rows[fold_rows]
    policy = round_to_periods(orders.policy.select_series(rows))
    calibrations = {each.objective: calibrate_policy(earlier_folds, each) for each in orders.calibrations}
    shifts = np.array([calibrations[objective].shift for objective in policy.objectives])
    correlation = next(iter(calibrations.values())).correlation
    rules = {POLICY_LABEL: create_policy_rule(fold, policy.shift_targets(shifts), correlation)}
    period = orders.plan.panel.period
    for factor in COVER_FACTORS:
        covers = factor * (policy.lead_times + policy.review_periods)
        weeks = format_fixed(float(np.median(covers)) * period.duration_days / 7, 1)
        rules[f"{weeks} weeks of cover"] = create_cover_rule(fold, covers)
    figures = {}
    for label, rule in rules.items():
        progress.check_cancelled()
        limits = orders.parameters[InventoryField.MINIMUM_ORDER][rows], orders.pack_sizes[rows]
        outcome = replay_rule(fold, policy, rule, orders.supply.has_backorders, *limits)
        figures[label] = _summarize_outcome(outcome, orders, rows)
    table = pd.DataFrame(figures).T.dropna(axis=1, how="all").rename_axis("Rule").reset_index()
    if "Fill rate %" not in table:
        return ReplayComparison(
            "There is no replay, because nothing was sold in the backtest.", pd.DataFrame()
        )
    is_sample = len(rows) < orders.is_planned.sum()
    scope = f"{'a sample of ' * bool(is_sample)}{format_count(len(rows), 'item')}"
    introduction = f"Replayed over the last {format_count(fold.actuals.shape[1], period.noun)}, on {scope}."
    return ReplayComparison(f"{introduction} {_describe_saving(table)}", table)


def _summarize_outcome(outcome: ReplayOutcome, orders: OrderPlan, rows: np.ndarray) -> dict[str, float]:
    mean_stock = divide_safely(outcome.closing_stock, outcome.period_counts, 0)
    holding_costs = (
        orders.parameters[InventoryField.HOLDING_COST][rows] * orders.plan.panel.period.duration_days
    )
    costs = (
        holding_costs * outcome.closing_stock
        + orders.parameters[InventoryField.SHORTAGE_COST][rows] * outcome.shortages
    )
    short_share = divide_safely(outcome.short_cycle_counts.sum(), outcome.cycle_counts.sum())
    return {
        "Fill rate %": float(100 * (1 - divide_safely(outcome.shortages.sum(), outcome.demand.sum()))),
        "Cycle service level %": float(100 * (1 - short_share)),
        "Average stock": float(get_stock_weights(orders)[rows] @ mean_stock),
        "Holding and shortage cost": float(costs.sum()),
    }


def _describe_saving(table: pd.DataFrame) -> str:
    own, rules = table.iloc[0], table.iloc[1:]
    if "Holding and shortage cost" in table and (best_cost := rules["Holding and shortage cost"].min()) > 0:
        change = 100 * (own["Holding and shortage cost"] / best_cost - 1)
        return f"These orders cost {_format_change(change)} than the best rule of cover."
    fill_rate, fill_rates = own["Fill rate %"], rules["Fill rate %"].to_numpy(float)
    stock_text = format_compact_number(own["Average stock"], 3)
    text = f"These orders met {format_percent(fill_rate)} of demand with an average stock of {stock_text}."
    if fill_rate > fill_rates.max():
        return f"{text} No rule of cover met as much."
    fill_rates, first_rows = np.unique(fill_rates, return_index=True)
    rule_stock = np.interp(fill_rate, fill_rates, rules["Average stock"].to_numpy(float)[first_rows])
    if fill_rate < fill_rates[0] or not rule_stock:
        return text
    change = 100 * (own["Average stock"] / rule_stock - 1)
    return f"{text} That is {_format_change(change)} than a rule of cover needs for the same."


def _format_change(percent: float) -> str:
    return f"{format_percent(abs(percent), decimal_places=0)} {'less' if percent <= 0 else 'more'}"
