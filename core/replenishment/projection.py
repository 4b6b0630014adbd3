"""Projects stock forward: one item's with its band, and every item's with the purchases that the policy implies."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats
from core.replenishment.orders import OrderPlan
from core.replenishment.policy import TIME_TOLERANCE, Supply, advance_stock, build_segment_edges

MAX_PROJECTION_SEGMENTS = 60
BAND_PROBABILITIES = (0.1, 0.9)


@dataclass(frozen=True, eq=False)
class StockProjection:
    """The stock at each of ``days``. An arrival has two points, before and after it, a minute apart."""

    days: Floats
    # With the open orders and the order in the worklist.
    means: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    means_without_order: Floats
    # The quantity that has just arrived, or 0.
    arrivals: Floats


@dataclass(frozen=True, eq=False)
class StockFlows:
    """Series × periods, in units, at the mean demand. Stock is negative while there are backorders."""

    opening_stock: Floats
    receipts: Floats
    closing_stock: Floats


def get_supply_with_orders(orders: OrderPlan) -> Supply:
    return orders.supply.add_orders(orders.arrival_times, np.where(orders.is_planned, orders.quantities, 0))


def project_item_stock(orders: OrderPlan, series_index: int) -> StockProjection:
    """Project a planned series to the end of its protection period, without any later order."""
    rows = np.array([series_index])
    supply, old_supply = (
        each.select_series(rows) for each in (get_supply_with_orders(orders), orders.supply)
    )
    start, stop = supply.start_time, orders.end_times[series_index]
    due_times = np.unique(supply.order_times[supply.order_times < stop])[:MAX_PROJECTION_SEGMENTS]
    edges = np.unique(
        np.append(build_segment_edges(start, stop, MAX_PROJECTION_SEGMENTS), due_times).round(5)
    )
    edges[0] = start
    paths = orders.demand.select_series(rows).sample_paths(edges)[:, 0]
    arrivals = np.zeros((len(paths), 2))
    for column, each in enumerate((supply, old_supply)):
        segments = np.searchsorted(edges, each.order_times + 1e-4) - 1
        is_due = segments < len(paths)
        np.add.at(arrivals[:, column], segments[is_due], each.order_quantities[is_due])
    stock = np.full((2, paths.shape[1]), supply.on_hand[0])
    days = orders.timeline.convert_to_days(edges)
    points = [(days[0], stock, 0.0)]
    for segment, demand in enumerate(paths):
        if arrivals[segment, 0]:
            stock = stock + arrivals[segment, :, None]
            points.append((days[segment] + 1 / 1440, stock, arrivals[segment, 0]))
        stock = advance_stock(stock, demand, np.zeros(1), np.zeros(1), supply.has_backorders)
        points.append((days[segment + 1], stock, 0.0))
    point_days, stocks, point_arrivals = map(np.array, zip(*points, strict=True))
    lower_bounds, upper_bounds = np.quantile(stocks[:, 0], BAND_PROBABILITIES, axis=1)
    means = stocks.mean(axis=2)
    return StockProjection(point_days, means[:, 0], lower_bounds, upper_bounds, means[:, 1], point_arrivals)


def project_stock_flows(orders: OrderPlan) -> StockFlows:
    """After the worklist's order, each review orders up to the forecast plus today's safety stock.

    A series that is not planned has NaN.
    """
    supply, demand, policy = get_supply_with_orders(orders), orders.demand, orders.policy
    series_count, horizon = demand.means.shape
    safety_stock = np.maximum(orders.safety_stock, 0)
    stock = opening_stock = np.where(orders.is_planned, supply.on_hand, np.nan)
    receipts, closing_stock = np.zeros((2, series_count, horizon))
    previous_cycles = np.zeros(series_count)
    for period in range(horizon):
        edges = np.maximum([period, period + 1], supply.start_time)
        if edges[1] > edges[0]:
            start_demand, end_demand = (demand.sum_until(np.full(series_count, edge)) for edge in edges)
            earlier_supply, later_supply = (
                supply.sum_due_before(np.full(series_count, edge)) for edge in edges
            )
            arrivals = later_supply - earlier_supply
            # The number of the last order to arrive by the end of the period. The worklist's is 0.
            cycles = np.floor(
                (edges[1] - orders.arrival_times - TIME_TOLERANCE) / policy.review_periods
            ).clip(min=0)
            cover_times = orders.arrival_times + (cycles + 1) * policy.review_periods
            needs = demand.sum_until(cover_times) - start_demand + safety_stock
            needs -= stock + supply.sum_due_before(cover_times) - earlier_supply
            receipts[:, period] = arrivals + np.where(cycles > previous_cycles, orders.round_needs(needs), 0)
            # Demand before an open order's arrival is lost if there is no stock.
            shares = np.where(cycles > previous_cycles, 0, supply.sum_by_segment(edges)[1][0])
            stock = advance_stock(
                stock, end_demand - start_demand, receipts[:, period], shares, supply.has_backorders
            )
            previous_cycles = cycles
        closing_stock[:, period] = stock
    return StockFlows(opening_stock, np.where(orders.is_planned[:, None], receipts, np.nan), closing_stock)
