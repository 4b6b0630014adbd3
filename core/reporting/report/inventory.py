"""The report's section on projected inventory and purchases."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from core.common.notices import format_count
from core.replenishment.evidence import get_stock_weights
from core.replenishment.inputs import has_stock
from core.replenishment.orders import compute_order_plan
from core.replenishment.projection import project_stock_flows
from core.reporting.report.blocks import HeadingBlock, ReportBlock, TableBlock, TextBlock
from core.reporting.report.figures import ReportFigures

MAX_INVENTORY_ROWS = 26


def iter_inventory_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    """Yield nothing without stock. Each row of the table adds up exactly."""
    plan = figures.plan
    if not has_stock(figures.dataset, plan.plan_config.orders):
        return
    orders = compute_order_plan(plan)
    if not orders.is_planned.any():
        return
    flows, weights = project_stock_flows(orders), get_stock_weights(orders)
    ranges = plan.build_date_ranges(figures.date_ranges.period)
    period_edges = plan.panel.period_edges[plan.panel.history_length :].astype(float)
    period_edges = np.maximum(period_edges, plan.actuals_end.astype(float))
    decimal_places = 2 if orders.has_costs else 0

    def interpolate_at_edges(values: np.ndarray) -> np.ndarray:
        edges = ranges.edges[: MAX_INVENTORY_ROWS + 1].astype(float)
        return np.interp(edges, period_edges, values).round(decimal_places)

    stock = np.column_stack([flows.opening_stock, flows.closing_stock])
    stock = interpolate_at_edges(weights @ np.fmax(stock, 0))
    purchases = np.diff(interpolate_at_edges(np.append(0, weights @ np.nan_to_num(flows.receipts)).cumsum()))
    table = pd.DataFrame(
        {
            "Period": ranges.titles[:MAX_INVENTORY_ROWS],
            "Opening stock": stock[:-1],
            "Purchases received": purchases.round(decimal_places),
            "Sold": (stock[:-1] + purchases - stock[1:]).round(decimal_places),
            "Closing stock": stock[1:],
        }
    )
    caption = (
        f"{'At cost' if orders.has_costs else 'In units'}, if sales follow the final forecast. Purchases are the open "
        "orders, today's orders, and the later ones that keep the same safety stock. The first row opens with "
        "today's stock."
    )
    is_left_out = ~orders.is_planned | (orders.has_costs & np.isnan(orders.unit_costs))
    if is_left_out.any():
        count_text = format_count(int(is_left_out.sum()), "item")
        caption += f" Left out for lack of a stock figure, a lead time or a cost: {count_text}."
    yield HeadingBlock("Projected inventory and purchases")
    yield TextBlock(caption, is_muted=True)
    yield TableBlock(table, decimal_places=decimal_places)
