"""The periodic review policy: how much to order now, so that stock lasts until the following order arrives."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, divide_safely, iter_row_blocks
from core.common.group_codes import combine_codes
from core.common.progress import Progress
from core.replenishment.demand import PATH_COUNT, DemandForecast

# Longer times are simulated in segments of several periods.
MAX_LEAD_SEGMENTS = 7
MAX_REVIEW_SEGMENTS = 3
# A unit that is still unsold after the review period is charged its holding cost for up to this many more.
CARRY_OVER_CYCLE_COUNT = 4
MAX_BLOCK_VALUES = 1_000_000
FILL_RATE_ITERATIONS = 8
# Times that are converted from days are exact only up to this number of periods.
TIME_TOLERANCE = 1e-6


class OrderObjective(IntEnum):
    # The share of review periods that end without a shortage.
    CYCLE_SERVICE = 0
    # The share of demand that is met from stock.
    FILL_RATE = 1
    # The least sum of holding and shortage costs.
    COST = 2


@dataclass(frozen=True, eq=False)
class Policy:
    """Each array has a value per series. Times are in periods."""

    lead_times: Floats
    review_periods: Floats
    objectives: Ints
    # The service level or fill rate or, for OrderObjective.COST, the critical ratio.
    targets: Floats

    def select_series(self, rows: Ints | Bools) -> Policy:
        return Policy(*(getattr(self, each.name)[rows] for each in fields(self)))

    def shift_targets(self, shifts: Floats | float) -> Policy:
        """Move each target by ``shifts`` standard deviations of a normal distribution."""
        from scipy.special import ndtr, ndtri

        return replace(self, targets=ndtr(ndtri(self.targets) + shifts))


@dataclass(frozen=True, eq=False)
class Supply:
    """The stock of each series at ``start_time``, and the series, time and quantity of each open order."""

    on_hand: Floats
    order_series: Ints = field(default_factory=lambda: np.zeros(0, int))
    order_times: Floats = field(default_factory=lambda: np.zeros(0))
    order_quantities: Floats = field(default_factory=lambda: np.zeros(0))
    start_time: float = 0.0
    has_backorders: bool = False

    def select_series(self, rows: Ints) -> Supply:
        """``rows`` must be distinct."""
        new_indices = np.full(len(self.on_hand), -1)
        new_indices[rows] = np.arange(len(rows))
        order_series = new_indices[self.order_series]
        is_kept = order_series >= 0
        return replace(
            self,
            on_hand=self.on_hand[rows],
            order_series=order_series[is_kept],
            order_times=self.order_times[is_kept],
            order_quantities=self.order_quantities[is_kept],
        )

    def add_orders(self, times: Floats, quantities: Floats) -> Supply:
        """Add an order for each series whose item of ``quantities`` is positive."""
        rows = np.flatnonzero(quantities > 0)
        return replace(
            self,
            order_series=np.append(self.order_series, rows),
            order_times=np.append(self.order_times, times[rows]),
            order_quantities=np.append(self.order_quantities, quantities[rows]),
        )

    def sum_due_before(self, times: Floats) -> Floats:
        is_due = self.order_times < times[self.order_series] - TIME_TOLERANCE
        return np.bincount(self.order_series, self.order_quantities * is_due, len(self.on_hand))

    def sum_by_segment(self, edges: Floats) -> tuple[Floats, Floats]:
        """Return two of segments × series: the arrivals, and the mean share of the segment that precedes them."""
        segments = np.searchsorted(edges, self.order_times + TIME_TOLERANCE) - 1
        is_due = segments < len(edges) - 1
        segments, quantities = segments[is_due].clip(min=0), self.order_quantities[is_due]
        shares = ((self.order_times[is_due] - edges[segments]) / np.diff(edges)[segments]).clip(0, 1).round(5)
        arrivals, moments = np.zeros((2, len(edges) - 1, len(self.on_hand)), np.float32)
        np.add.at(arrivals, (segments, self.order_series[is_due]), quantities)
        np.add.at(moments, (segments, self.order_series[is_due]), quantities * shares)
        return arrivals, divide_safely(moments, arrivals, 0)


@dataclass(frozen=True, eq=False)
class SimulatedCycle:
    """The outcomes of some series, as series × paths, if nothing more is ordered."""

    rows: Ints
    # The least order that avoids a shortage between its arrival and the next order's. It may be negative.
    needs: Floats
    # The same up to the end of each later review period, side by side. Only OrderObjective.COST has any.
    later_needs: Floats
    # The stock when the order arrives, which is negative if there are backorders.
    arrival_stock: Floats
    # The mean demand that is not met from stock before then.
    early_shortages: Floats


@dataclass(frozen=True, eq=False)
class Requirements:
    # Before rounding, and negative with stock to spare.
    needs: Floats
    early_shortages: Floats


def compute_critical_ratios(holding_costs: Floats, shortage_costs: Floats, review_periods: Floats) -> Floats:
    """A unit too many is held until the next order arrives, and a unit too few costs one shortage."""
    return shortage_costs / (shortage_costs + holding_costs * review_periods)


def compute_requirements(
    demand: DemandForecast,
    supply: Supply,
    policy: Policy,
    progress: Progress | None = None,
    path_count: int = PATH_COUNT,
) -> Requirements:
    needs, early_shortages = np.zeros((2, len(policy.targets)))
    arrival_times = supply.start_time + policy.lead_times
    review_demand = demand.sum_until(arrival_times + policy.review_periods) - demand.sum_until(arrival_times)
    done_count = 0
    for cycle in iter_simulated_cycles(demand, supply, policy, path_count):
        rows, targets = cycle.rows, policy.targets[cycle.rows]
        sorted_needs = np.sort(cycle.needs, axis=1)
        needs[rows] = select_quantiles(sorted_needs, targets)
        if cycle.later_needs.size:
            needs[rows] = _solve_costs(sorted_needs, cycle.later_needs, targets)
        # A continuous distribution stands in for a discrete one, whose quantile is the nearest whole number.
        needs[rows] = np.where(demand.is_whole[rows], needs[rows].round(), needs[rows])
        if (is_fill := policy.objectives[rows] == OrderObjective.FILL_RATE).any():
            allowed_shortages = ((1 - targets) * review_demand[rows])[is_fill]
            needs[rows[is_fill]] = _solve_shortages(
                sorted_needs[is_fill], -cycle.arrival_stock[is_fill], allowed_shortages, supply.has_backorders
            )
        early_shortages[rows] = cycle.early_shortages
        done_count += len(rows)
        if progress:
            progress.report_fraction(done_count / len(needs))
    return Requirements(needs, early_shortages)


def select_quantiles(sorted_values: Floats, probabilities: Floats) -> Floats:
    """Return the least value of each row that at least its item of ``probabilities`` of the row does not exceed."""
    path_count = sorted_values.shape[1]
    columns = (np.ceil(probabilities * path_count - 1e-6).astype(int) - 1).clip(0, path_count - 1)
    return sorted_values[np.arange(len(columns)), columns]


def iter_simulated_cycles(
    demand: DemandForecast, supply: Supply, policy: Policy, path_count: int = PATH_COUNT
) -> Iterator[SimulatedCycle]:
    """Series with the same segments are simulated together."""
    is_cost = policy.objectives == OrderObjective.COST
    group_indices = combine_codes(
        (pd.factorize(values)[0] for values in (policy.lead_times, policy.review_periods, is_cost)),
        len(is_cost),
    )
    for group_index in np.unique(group_indices):
        group_rows = np.flatnonzero(group_indices == group_index)
        arrival_time = supply.start_time + policy.lead_times[group_rows[0]]
        cycle_count = 1 + CARRY_OVER_CYCLE_COUNT * is_cost[group_rows[0]]
        cycle_ends = arrival_time + policy.review_periods[group_rows[0]] * (1 + np.arange(cycle_count))
        lead_edges = build_segment_edges(supply.start_time, arrival_time, MAX_LEAD_SEGMENTS)
        review_edges = build_segment_edges(arrival_time, cycle_ends[0], MAX_REVIEW_SEGMENTS)
        edges = np.concatenate([lead_edges, review_edges[1:], cycle_ends[1:]])
        arrivals, shares = supply.select_series(group_rows).sum_by_segment(edges)
        for block in iter_row_blocks(len(group_rows), len(edges) * path_count, MAX_BLOCK_VALUES):
            rows = group_rows[block]
            paths = demand.select_series(rows).sample_paths(edges, path_count)
            segments = list(zip(paths, arrivals[:, block, None], shares[:, block, None], strict=True))
            yield _simulate_cycle(rows, segments, len(lead_edges) - 1, len(review_edges) - 1, supply)


def build_segment_edges(start: float, stop: float, max_count: int) -> Floats:
    """Return ``start``, the period boundaries after it and ``stop``, thinned to at most ``max_count`` segments."""
    if stop - start < TIME_TOLERANCE:
        return np.array([start])
    boundaries = np.arange(np.floor(start + TIME_TOLERANCE) + 1, stop - TIME_TOLERANCE)
    edges = np.concatenate([[start], boundaries, [stop]])
    return edges[np.unique(np.linspace(0, len(edges) - 1, max_count + 1).round().astype(int))]


def advance_stock(
    stock: Floats, demand: Floats, arrivals: Floats, shares: Floats, has_backorders: bool
) -> Floats:
    """Return the stock after a segment in which ``shares`` of ``demand`` come before ``arrivals``."""
    if has_backorders:
        return stock + arrivals - demand
    if shares.any():
        early_demand = shares * demand
        stock, demand = np.maximum(stock - early_demand, 0), demand - early_demand
    return np.maximum(stock + arrivals - demand, 0)


def round_to_packs(needs: Floats, minimum_orders: Floats, pack_sizes: Floats) -> Floats:
    """Round each positive need up to its minimum and then to whole packs. A pack size of 0 allows any quantity."""
    quantities = np.maximum(needs, minimum_orders)
    # The paths are float32, so a need that is a whole number of packs may be slightly above it.
    pack_counts = np.ceil(divide_safely(np.maximum(needs * (1 - 1e-6), minimum_orders), pack_sizes, 0) - 1e-9)
    return np.where(needs > 1e-4, np.where(pack_sizes > 0, pack_counts * pack_sizes, quantities), 0).round(6)


def _simulate_cycle(
    rows: Ints,
    segments: list[tuple[Floats, Floats, Floats]],
    lead_count: int,
    review_count: int,
    supply: Supply,
) -> SimulatedCycle:
    on_hand = supply.on_hand[rows, None].astype(np.float32)
    stock = np.broadcast_to(on_hand, segments[0][0].shape)
    for segment in segments[:lead_count]:
        stock = advance_stock(stock, *segment, supply.has_backorders)
    early_shortages = np.zeros(len(rows))
    if lead_count:
        early_shortages = np.maximum(_list_peak_usages(segments[:lead_count])[-1] - on_hand, 0).mean(axis=1)
    needs, *later_needs = (
        peak - stock for peak in _list_peak_usages(segments[lead_count:])[review_count - 1 :]
    )
    return SimulatedCycle(rows, needs, np.hstack([needs[:, :0], *later_needs]), stock, early_shortages)


def _list_peak_usages(segments: list[tuple[Floats, Floats, Floats]]) -> list[Floats]:
    """Return the most by which demand has exceeded arrivals, up to the end of each segment."""
    usage: Floats = np.zeros((1, 1), np.float32)
    peak: Floats = np.full((1, 1), -np.inf, np.float32)
    peaks = []
    for demand, arrivals, shares in segments:
        if shares.any():
            # An arrival does not serve the demand before it.
            peak = np.maximum(peak, np.where(shares > 0, usage + shares * demand, -np.inf))
        usage = usage - arrivals + demand
        peak = np.maximum(peak, usage)
        peaks.append(peak)
    return peaks


def _solve_costs(needs: Floats, later_needs: Floats, critical_ratios: Floats) -> Floats:
    """Bisect for the least of the sorted ``needs`` at which one more unit costs as much as it saves."""
    row_count, path_count = needs.shape
    rows = np.arange(row_count)
    lows, highs = np.zeros(row_count, int), np.full(row_count, path_count - 1)
    while (lows < highs).any():
        middles = (lows + highs) // 2
        unsold_counts = np.count_nonzero(later_needs <= needs[rows, middles, None], axis=1)
        covered_counts = middles + 1 + (1 - critical_ratios) * unsold_counts
        is_enough = covered_counts >= critical_ratios * path_count - 1e-6
        lows, highs = (
            np.where(is_enough, lows, np.minimum(middles + 1, highs)),
            np.where(is_enough, middles, highs),
        )
    return needs[rows, lows]


def _solve_shortages(
    needs: Floats, backlogs: Floats, allowed_shortages: Floats, has_backorders: bool
) -> Floats:
    """Return the order whose mean shortage is ``allowed_shortages``. ``needs`` is sorted along its paths."""
    path_count = needs.shape[1]
    # The mean shortage is linear in the order between two paths' needs.
    tail_sums = needs[:, ::-1].cumsum(axis=1, dtype=float)
    tail_counts = np.arange(1, path_count + 1)
    totals = allowed_shortages * path_count
    orders = np.zeros(len(needs))
    # Backorders from before the order's arrival are shortages of the previous cycle.
    for iteration in range(FILL_RATE_ITERATIONS if has_backorders else 1):
        old_shortages = np.maximum(backlogs - orders[:, None], 0).sum(axis=1) if iteration else 0
        orders = ((tail_sums - (totals + old_shortages)[:, None]) / tail_counts).max(axis=1)
    return orders
