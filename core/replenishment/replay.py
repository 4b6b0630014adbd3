"""Replays an ordering rule through a backtest fold, period by period, with only what was known at each order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Floats, Ints, divide_safely
from core.replenishment.demand import DemandForecast
from core.replenishment.policy import Policy, Supply, compute_requirements, round_to_packs

REPLAY_PATH_COUNT = 256
# The limits of the factor by which a fold's forecast follows the sales since its cutoff.
LEVEL_FACTOR_RANGE = (0.2, 3)

# Its arguments are the period, the series under review and their supply. It returns their needs.
type OrderRule = Callable[[int, Ints, Supply], Floats]


@dataclass(frozen=True, eq=False)
class ReplayFold:
    """``actuals`` and the recent ``history`` are NaN where sales were censored or are missing."""

    demand: DemandForecast
    actuals: Floats
    history: Floats

    def select_series(self, rows: Ints) -> ReplayFold:
        return ReplayFold(self.demand.select_series(rows), self.actuals[rows], self.history[rows])


@dataclass(frozen=True, eq=False)
class ReplayOutcome:
    """Sums for each series over its scored periods: those with an actual, from its first order's arrival on."""

    period_counts: Floats
    demand: Floats
    shortages: Floats
    closing_stock: Floats
    cycle_counts: Floats
    short_cycle_counts: Floats
    # The stock at the end of the fold.
    final_stock: Floats


def round_to_periods(policy: Policy) -> Policy:
    """A replay has only whole periods."""
    return replace(
        policy,
        lead_times=policy.lead_times.round(),
        review_periods=np.maximum(policy.review_periods.round(), 1),
    )


def create_policy_rule(
    fold: ReplayFold, policy: Policy, correlation: float, follows_sales: bool = True
) -> OrderRule:
    """The fold has one forecast. With ``follows_sales``, it moves towards the sales since, as far as errors persist."""
    means = fold.demand.means

    def compute_needs(period: int, rows: Ints, supply: Supply) -> Floats:
        actuals = fold.actuals[rows, :period]
        is_observed = ~np.isnan(actuals)
        counts = is_observed.sum(axis=1)
        ratios = divide_safely(
            np.nansum(actuals, axis=1), (means[rows, :period] * is_observed).sum(axis=1), 1
        )
        weights = follows_sales * correlation * counts / (1 + correlation * (counts - 1))
        factors = (1 + weights * (ratios - 1)).clip(*LEVEL_FACTOR_RANGE)[:, None]
        demand = fold.demand.select_series(rows)
        demand = replace(
            demand,
            means=demand.means * factors,
            deviations=demand.deviations * factors,
            correlation=correlation,
        )
        return compute_requirements(demand, supply, policy.select_series(rows), None, REPLAY_PATH_COUNT).needs

    return compute_needs


def create_cover_rule(fold: ReplayFold, cover_periods: Floats) -> OrderRule:
    """Order up to ``cover_periods`` of the recent mean sales."""
    sales = np.hstack([fold.history, fold.actuals])

    def compute_needs(period: int, rows: Ints, supply: Supply) -> Floats:
        recent_sales = sales[rows, period : period + fold.history.shape[1]]
        rates = divide_safely(np.nansum(recent_sales, axis=1), (~np.isnan(recent_sales)).sum(axis=1), 0)
        needs = (
            rates * cover_periods[rows] - supply.on_hand - supply.sum_due_before(np.full(len(rows), np.inf))
        )
        return np.where(fold.demand.is_whole[rows], needs.round(), needs)

    return compute_needs


def replay_rule(
    fold: ReplayFold,
    policy: Policy,
    rule: OrderRule,
    has_backorders: bool,
    minimum_orders: Floats,
    pack_sizes: Floats,
) -> ReplayOutcome:
    """Every rule starts with the forecast of the lead time in stock. ``policy`` must have whole periods."""
    series_count, period_count = fold.actuals.shape
    lead_times, review_periods = policy.lead_times.astype(int), policy.review_periods.astype(int)
    is_whole = fold.demand.is_whole
    # A censored period still uses up stock, at the rate of the forecast.
    forecast_units = np.diff(fold.demand.means.cumsum(axis=1).round(), prepend=0)
    demand = np.where(is_whole[:, None], forecast_units, fold.demand.means)
    demand = np.where(np.isnan(fold.actuals), demand, np.maximum(fold.actuals, 0))
    stock = fold.demand.sum_until(policy.lead_times)
    supply = Supply(np.where(is_whole, stock.round(), stock), has_backorders=has_backorders)
    shortages, closing_stock = np.zeros((2, series_count, period_count))
    for period in range(period_count):
        rows = np.flatnonzero((period % review_periods == 0) & (period + lead_times < period_count))
        if len(rows):
            quantities = np.zeros(series_count)
            needs = rule(period, rows, supply.select_series(rows))
            quantities[rows] = round_to_packs(needs, minimum_orders[rows], pack_sizes[rows])
            supply = supply.add_orders(period + policy.lead_times, quantities)
        stock = supply.on_hand + supply.sum_due_before(np.full(series_count, period + 1)) - demand[:, period]
        shortages[:, period] = np.clip(-stock, 0, demand[:, period])
        closing_stock[:, period] = np.maximum(stock, 0)
        is_open = supply.order_times > period
        supply = Supply(
            stock if has_backorders else closing_stock[:, period],
            supply.order_series[is_open],
            supply.order_times[is_open],
            supply.order_quantities[is_open],
            period + 1,
            has_backorders,
        )
    ages = np.arange(period_count) - lead_times[:, None]
    is_scored = (ages >= 0) & ~np.isnan(fold.actuals)
    is_cycle_end: Bools = is_scored & ((ages + 1) % review_periods[:, None] == 0) & (fold.demand.means > 0)
    cumulative_shortages = np.pad(shortages.cumsum(axis=1), ((0, 0), (1, 0)))
    cycle_starts = (np.arange(period_count) + 1 - review_periods[:, None]).clip(min=0)
    cycle_shortages = cumulative_shortages[:, 1:] - np.take_along_axis(
        cumulative_shortages, cycle_starts, axis=1
    )
    return ReplayOutcome(
        period_counts=is_scored.sum(axis=1),
        demand=(demand * is_scored).sum(axis=1),
        shortages=(shortages * is_scored).sum(axis=1),
        closing_stock=(closing_stock * is_scored).sum(axis=1),
        cycle_counts=is_cycle_end.sum(axis=1),
        short_cycle_counts=(is_cycle_end & (cycle_shortages > 1e-6)).sum(axis=1),
        final_stock=closing_stock[:, -1],
    )
