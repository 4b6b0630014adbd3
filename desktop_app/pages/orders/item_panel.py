"""One item's projected stock, and the arithmetic behind its quantity."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from core.common.formatting import format_fixed
from core.ingestion.inventory.records import convert_to_dates
from core.replenishment.orders import OrderPlan, OrderStatus
from core.replenishment.projection import project_item_stock
from core.reporting.order_tables import convert_times_to_dates, describe_target, list_arithmetic_steps
from core.timeseries.calendar import Period
from desktop_app.theme import CONCEPT_COLORS
from desktop_app.widgets import formats
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart
from desktop_app.widgets.controls.basics import create_column, create_label

MAX_STEP_COUNT = 7
HINTS_BY_STATUS = {
    OrderStatus.NO_LEAD_TIME: "It has no lead time. Type one under Parameters, or load the item parameters.",
    OrderStatus.BEYOND_HORIZON: "Its lead time goes beyond the forecast. Press Ctrl+R to extend the forecast.",
    OrderStatus.NO_STOCK_FIGURE: "The stock file has no figure for it. Type what is on hand under Parameters.",
}


class ItemPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.description_label = create_label()
        self.chart = TimeChart("Projected stock", legend_column_count=2, hint="")
        self.step_labels = [
            (create_label(word_wrap=False), create_label(word_wrap=False)) for _ in range(MAX_STEP_COUNT)
        ]
        grid = QGridLayout()
        grid.setVerticalSpacing(1)
        for row, (name_label, value_label) in enumerate(self.step_labels):
            grid.addWidget(name_label, row, 0)
            grid.addWidget(value_label, row, 1, Qt.AlignmentFlag.AlignRight)
        self.setLayout(create_column(self.description_label, self.chart, grid, expanding=self.chart))

    def show_item(self, orders: OrderPlan | None, series_index: int | None) -> None:
        steps: list[tuple[str, str]] = []
        lines: list[ChartLine] = []
        if orders is None or series_index is None:
            self.description_label.setText("Select an item to see its projected stock.")
        elif not orders.is_planned[series_index]:
            self.description_label.setText(_describe_missing_input(orders, series_index))
        else:
            self.description_label.setText(_describe_item(orders, series_index))
            steps, lines = list_arithmetic_steps(orders, series_index), _build_lines(orders, series_index)
        self.chart.show_lines(lines, Period.DAY, "Units in stock")
        self.chart.plot.setVisible(bool(lines))
        for index, labels in enumerate(self.step_labels):
            for label, text in zip(labels, steps[index] if index < len(steps) else ("", ""), strict=True):
                label.setText(text)


def _describe_missing_input(orders: OrderPlan, series_index: int) -> str:
    if np.isnan(orders.supply.on_hand[series_index]):
        return HINTS_BY_STATUS[OrderStatus.NO_STOCK_FIGURE]
    has_lead_time = not np.isnan(orders.policy.lead_times[series_index])
    return HINTS_BY_STATUS[OrderStatus.BEYOND_HORIZON if has_lead_time else OrderStatus.NO_LEAD_TIME]


def _describe_item(orders: OrderPlan, series_index: int) -> str:
    times = np.array([orders.arrival_times[series_index], orders.stock_out_times[series_index]])
    arrival_date, stock_out_date = convert_times_to_dates(orders, times)
    lasting_text = "Stock outlasts the forecast"
    if not np.isnat(stock_out_date):
        lasting_text = f"Stock runs out on {formats.format_date(stock_out_date)}"
    return (
        f"{lasting_text}; a new order arrives on {formats.format_date(arrival_date)}. The reorder point is "
        f"{format_fixed(orders.reorder_points[series_index], 0)}, for {describe_target(orders, series_index)}."
    )


def _build_lines(orders: OrderPlan, series_index: int) -> list[ChartLine]:
    projection = project_item_stock(orders, series_index)
    dates = convert_to_dates(projection.days)
    band = {"80%": (projection.lower_bounds, projection.upper_bounds)}
    safety_stock = np.full(len(dates), max(orders.safety_stock[series_index], 0))
    lines = [
        ChartLine("Projected stock", dates, projection.means, CONCEPT_COLORS["stock"], intervals=band),
        ChartLine("Safety stock", dates, safety_stock, CONCEPT_COLORS["safety_stock"], is_dashed=True),
    ]
    if orders.quantities[series_index] > 0:
        lines.append(
            ChartLine("Without this order", dates, projection.means_without_order, "faint", is_dashed=True)
        )
    if projection.arrivals.any():
        arrival_stock = np.where(projection.arrivals > 0, projection.means, np.nan)
        lines.append(ChartLine("Arrivals", dates, arrival_stock, CONCEPT_COLORS["stock"], is_scatter=True))
    return lines
