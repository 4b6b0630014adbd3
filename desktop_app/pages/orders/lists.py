"""The lists of shortages and of excess stock, and the notes on the inventory files."""

from functools import partial

import pandas as pd
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from core.common.formatting import format_fixed, format_headline_number
from core.common.notices import format_count
from core.replenishment.orders import OrderPlan
from core.reporting.order_tables import build_excess_table, build_shortage_table, describe_inventory_files
from desktop_app.pages.orders.worklist import format_optional_date
from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    ScrollPane,
    create_card,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.dataset_summary import build_notice_list
from desktop_app.widgets.tables.frame_view import FrameView

SHORTAGE_NOTE = "They run out before a new order can arrive. Hasten an open order, or move stock."
EXCESS_NOTE = "They hold more than they need until the order after next. Delay an open order, or move stock."


class RiskTab(QWidget):
    series_requested = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._orders: OrderPlan | None = None
        self._deferred_refresh = DeferredRefresh(self, self._refresh_content)
        self.shortage_table = FrameView(
            "Shortages",
            is_sortable=True,
            stretch_first_column=True,
            empty_text="No item runs out before a new order could arrive.",
        )
        self.excess_table = FrameView(
            "Excess stock",
            is_sortable=True,
            stretch_first_column=True,
            empty_text="No item has more stock than it needs.",
        )
        self._shortage_label, self._excess_label = (
            create_label(variant="heading"),
            create_label(variant="heading"),
        )
        self.setLayout(
            create_column(
                create_card(
                    create_column(
                        create_row(self._shortage_label, create_label(SHORTAGE_NOTE, "quiet", False)),
                        self.shortage_table,
                    )
                ),
                create_card(
                    create_column(
                        create_row(self._excess_label, create_label(EXCESS_NOTE, "quiet", False)),
                        self.excess_table,
                    )
                ),
            )
        )
        for table in (self.shortage_table, self.excess_table):
            table.activated.connect(
                lambda _, table=table: self.series_requested.emit(int(table.current_row_label))
            )

    def show_orders(self, orders: OrderPlan | None) -> None:
        self._orders = orders
        self._deferred_refresh.request_refresh()

    def _refresh_content(self) -> None:
        if not self._orders:
            return
        for title, label, view, table in (
            ("Shortages", self._shortage_label, self.shortage_table, build_shortage_table(self._orders)),
            ("Excess stock", self._excess_label, self.excess_table, build_excess_table(self._orders)),
        ):
            total_text = (
                f"{table.columns[-1].lower()} {format_headline_number(round(table.iloc[:, -1].sum()))}"
            )
            label.setText(
                f"{title}: {format_count(len(table), 'item')}, {total_text}"
                if len(table)
                else f"{title}: none"
            )
            formatters = dict.fromkeys(table.select_dtypes(float), partial(format_fixed, decimal_places=0))
            view.show_frame(
                table, formatters | dict.fromkeys(table.select_dtypes("datetime"), format_optional_date)
            )


class NotesTab(ScrollPane):
    def __init__(self) -> None:
        super().__init__()
        self._orders: OrderPlan | None = None
        self._deferred_refresh = DeferredRefresh(self, self._refresh_content)

    def show_orders(self, orders: OrderPlan | None) -> None:
        self._orders = orders
        self._deferred_refresh.request_refresh()

    def _refresh_content(self) -> None:
        if not self._orders:
            return
        notices = self._orders.notices
        layout = create_column(
            create_label("The files, and the columns that were read", "section"),
            *(create_label(f"•  {text}") for text in describe_inventory_files(self._orders)),
            create_label("Rows and items that needed a rule", "section"),
            build_notice_list(notices),
        )
        rows = [
            (location, notice.message.rpartition(". ")[2])
            for notice in notices
            for location in notice.locations
        ]
        if rows:
            table = FrameView("Rows and items", stretch_first_column=True)
            table.show_frame(pd.DataFrame(rows, columns=["Row or item", "What was done"]))
            table.set_visible_row_count(min(len(rows), 10))
            layout.addWidget(table)
        self.set_content(create_column(layout, STRETCH))
