"""The Orders page: the worklist with the selected item beside it, and the lists and evidence behind it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QPushButton, QStackedWidget, QTabWidget, QWidget

from core.common.arrays import Bools, Ints
from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.config import INVENTORY_ROLES, FileRole
from core.ingestion.inventory.reader import UNUSED_INVENTORY_CAUSE
from core.pipeline.planning_config import PlanConfig
from core.replenishment.editing import place_orders, set_quantity
from core.replenishment.inputs import has_stock
from core.replenishment.orders import OrderPlan, OrderStatus, compute_order_plan
from core.reporting.order_tables import (
    build_worklist,
    describe_orders,
    describe_targets,
    select_worklist_series,
)
from core.timeseries.hierarchy import Selection
from desktop_app.pages.orders.evidence_tab import EvidenceTab
from desktop_app.pages.orders.files import OrderFiles
from desktop_app.pages.orders.item_panel import ItemPanel
from desktop_app.pages.orders.lists import NotesTab, RiskTab
from desktop_app.pages.orders.parameters_form import ParametersForm
from desktop_app.pages.orders.worklist import WorklistView
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    STRETCH,
    Banner,
    DeferredRefresh,
    Page,
    ValueComboBox,
    create_button,
    create_card,
    create_column,
    create_label,
    create_line_edit,
    create_row,
    create_splitter,
    wrap_layout,
)
from desktop_app.widgets.controls.job_progress import JobProgressBar
from desktop_app.widgets.empty_state import EmptyState
from desktop_app.widgets.run_status import describe_run_status

NO_STOCK_MESSAGE = (
    "Orders need your stock. Load a table with the columns that identify an item and what is on hand.\n"
    "Open orders and item parameters, such as suppliers and lead times, can follow."
)
NO_LEAD_TIME_MESSAGE = "Orders need a lead time. Type one under Parameters, or load the item parameters."


class OrdersPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.orders: OrderPlan | None = None
        # True from a change to the inputs until its orders are shown. Only then is the forecast extended unasked.
        self._may_extend_forecast = False
        self._is_refreshing = False
        self.worker = Worker(self)
        self.message_banner = Banner()
        self._warning_banner = Banner()
        self.summary_label = create_label()
        self.files = OrderFiles(self, session, self.message_banner)
        self.worklist = WorklistView()
        self.filter_combo = ValueComboBox("Items to list", {False: "To order", True: "All items"}, False)
        self.search_edit = create_line_edit("Filter items", "Filter by item or supplier")
        self.search_edit.setClearButtonEnabled(True)
        self.place_button = create_button(
            "Place selected", lambda: self._place_orders(self.worklist.selected_series)
        )
        self.place_button.setToolTip(
            "Fixes the selected items' quantities, or a selected supplier's, as ordered."
        )
        self.place_all_button = create_button("Place all", lambda: self._place_orders(self._listed_series))
        self.item_label = create_label(variant="heading")
        self.item_panel = ItemPanel()
        self.parameters_form = ParametersForm(session)
        self.item_tabs = QTabWidget()
        self.risk_tab = RiskTab()
        self.evidence_tab = EvidenceTab(session)
        self.notes_tab = NotesTab()
        self.tabs = QTabWidget()
        self.load_button, self.export_button = QPushButton("Load"), QPushButton("Export")
        self.load_stock_button = create_button(
            "Load the stock…", partial(self.files.load_file, FileRole.STOCK), True
        )
        self._no_stock_label = create_label(variant="quiet")
        self._content_stack = QStackedWidget()
        self._deferred_refresh = DeferredRefresh(self, self._refresh_content)
        self._build_menus()
        self._build_layout()
        self._connect_signals()

    def _build_menus(self) -> None:
        for button in (self.load_button, self.export_button):
            button.setMenu(QMenu(button))
        self.load_actions = {
            role: self.load_button.menu().addAction(
                f"{role.label.capitalize()}…", partial(self.files.load_file, role)
            )
            for role in INVENTORY_ROLES
        }
        menu = self.export_button.menu()
        self.workbook_action = menu.addAction(
            "A workbook, with a sheet per supplier…", partial(self._export, self.files.export_workbook)
        )
        self.csv_action = menu.addAction(
            "A CSV file per supplier…", partial(self._export, self.files.export_csv_files)
        )
        menu.addSeparator()
        self.placed_only_action = menu.addAction("Only the placed orders")
        self.placed_only_action.setCheckable(True)

    def _build_layout(self) -> None:
        toolbar = create_row(
            self.filter_combo,
            self.search_edit,
            self.place_button,
            self.place_all_button,
            expanding=self.search_edit,
        )
        self.item_tabs.addTab(self.item_panel, "Projected stock")
        self.item_tabs.addTab(self.parameters_form, "Parameters")
        list_card = create_card(create_column(toolbar, self.worklist))
        item_card = create_card(create_column(self.item_label, self.item_tabs))
        item_card.setMinimumWidth(390)
        splitter = create_splitter("orders", list_card, item_card, width=900)
        splitter.setStretchFactor(0, 2)
        self.tabs.addTab(splitter, "Worklist")
        self.tabs.addTab(self.risk_tab, "Shortages and excess")
        self.tabs.addTab(self.evidence_tab, "Service and stock")
        self.tabs.addTab(self.notes_tab, "Notes")
        self._no_stock_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        no_stock_column = create_column(
            STRETCH, self._no_stock_label, create_row(STRETCH, self.load_stock_button, STRETCH), STRETCH
        )
        self._content_stack.addWidget(EmptyState(self._session.worker, self._session.run_forecast))
        self._content_stack.addWidget(wrap_layout(no_stock_column))
        self._content_stack.addWidget(self.tabs)
        self._buttons: QWidget = wrap_layout(create_row(self.load_button, self.export_button))
        title_label = create_label("Orders", "title", word_wrap=False)
        title_row = create_row(title_label, self.summary_label, self._buttons, expanding=self.summary_label)
        title_row.setSpacing(18)
        self.set_page_layout(
            title_row, self._warning_banner, self.message_banner, self._content_stack,
            JobProgressBar(self.worker, is_cancellable=False), JobProgressBar(self.files.worker),
            expanding=self._content_stack,
        )  # fmt: skip

    def _connect_signals(self) -> None:
        session, request_refresh = self._session, self._deferred_refresh.request_refresh
        session.plan_changed.connect(lambda: self.message_banner.show_message(""))
        session.plan_changed.connect(request_refresh)
        session.config_changed.connect(self._update_warning)
        session.dataset_changed.connect(lambda: self._show_orders(None, pd.DataFrame()))
        self.filter_combo.value_selected.connect(lambda: request_refresh())
        self.search_edit.textChanged.connect(lambda: request_refresh())
        self.worklist.row_selected.connect(self._select_row)
        self.worklist.frame_model.quantity_entered.connect(
            lambda row, text: self._apply_change(lambda orders: set_quantity(orders, row, text))
        )
        self.risk_tab.series_requested.connect(self.show_series)
        self.parameters_form.failed.connect(self.message_banner.show_message)
        for signal in (self.parameters_form.edited, self.files.loaded):
            signal.connect(lambda: setattr(self, "_may_extend_forecast", True))

    @property
    def _listed_series(self) -> Ints:
        labels = self.worklist.source_frame.index.to_numpy()
        return labels[labels >= 0]

    def show_series(self, series_index: int) -> None:
        self._session.set_selection(Selection(row=series_index))
        self.tabs.setCurrentIndex(0)
        if series_index not in self.worklist.source_frame.index:
            self.filter_combo.set_value(True)
            self.search_edit.clear()
        self.worklist.selectionModel().clear()
        self._deferred_refresh.request_refresh()

    def _refresh_content(self) -> None:
        self.worker.cancel_job()
        plan = self._session.plan
        has_orders = plan is not None and has_stock(plan.result.dataset, plan.plan_config.orders)
        self._content_stack.setCurrentIndex((plan is not None) + has_orders)
        self._buttons.setVisible(has_orders)
        if not (plan and has_orders):
            notices = plan.result.dataset.notices if plan else ()
            causes = (notice.message for notice in notices if notice.cause == UNUSED_INVENTORY_CAUSE)
            self._no_stock_label.setText("\n".join([NO_STOCK_MESSAGE, *causes]))
            self._show_orders(None, pd.DataFrame())
            return
        previous, lists_all, query = self.orders, self.filter_combo.value, self.search_edit.text()

        def compute_worklist(progress: Progress) -> tuple[OrderPlan, pd.DataFrame]:
            subtask = progress.create_subtask(0, 1, "Working out the orders")
            orders = previous if previous and previous.plan is plan else compute_order_plan(plan, subtask)
            series_mask: Bools = select_worklist_series(orders, lists_all, query)
            return orders, build_worklist(orders, series_mask)

        self.worker.start_job(
            compute_worklist, lambda outcome: self._show_orders(*outcome), self._session.failed.emit
        )

    def _show_orders(self, orders: OrderPlan | None, worklist: pd.DataFrame) -> None:
        if orders is not self.orders:
            self.orders = orders
            for tab in (self.risk_tab, self.evidence_tab, self.notes_tab):
                tab.show_orders(orders)
        self._is_refreshing = True
        self.worklist.show_worklist(orders, worklist)
        if self.worklist.current_row_label is None and len(series := self._listed_series):
            selection = self._session.selection
            is_listed = selection.columns is None and selection.row in worklist.index
            self.worklist.select_row_by_label(selection.row if is_listed else series[0])
        self._is_refreshing = False
        self._show_item(self.worklist.current_row_label)
        self._update_warning()
        self.summary_label.setText(f"{describe_orders(orders)} {describe_targets(orders)}" if orders else "")
        if not orders:
            return
        self.tabs.setTabText(self.tabs.indexOf(self.notes_tab), f"Notes ({len(orders.notices)})")
        needs_forecast = (orders.status_indices == list(OrderStatus).index(OrderStatus.BEYOND_HORIZON)).any()
        if self._may_extend_forecast and needs_forecast:
            self._session.run_forecast()
        self._may_extend_forecast = False

    def _update_warning(self) -> None:
        has_no_lead_time = self.orders is not None and np.isnan(self.orders.policy.lead_times).all()
        text = NO_LEAD_TIME_MESSAGE if has_no_lead_time else describe_run_status(self._session)
        self._warning_banner.show_message(text if self.orders else "", "warning")
        if has_no_lead_time:
            self.item_tabs.setCurrentWidget(self.parameters_form)
            self.parameters_form.select_defaults()

    def _select_row(self, row_label: int) -> None:
        if not self._is_refreshing:
            self._show_item(row_label)
            if row_label >= 0:
                self._session.set_selection(Selection(row=int(row_label)))

    def _show_item(self, row_label: int | None) -> None:
        series_index = None if row_label is None or row_label < 0 else int(row_label)
        self.item_label.setText("" if row_label is None else self.worklist.source_frame.at[row_label, "Item"])
        self.item_panel.show_item(self.orders, series_index)
        self.parameters_form.show_item(self.orders, series_index)

    def _place_orders(self, series_indices: Ints) -> None:
        if self._apply_change(lambda orders: place_orders(orders, series_indices)):
            self.placed_only_action.setChecked(True)
            text = self._session.plan_config.audit_log[-1].text
            self.message_banner.show_message(f"{text}. Export them to send to your suppliers.", "success")

    def _apply_change(self, change: Callable[[OrderPlan], PlanConfig]) -> bool:
        """Return whether it was made. The orders on screen may be one edit behind, so they are computed again."""
        if not ((plan := self._session.plan) and self.orders):
            return False
        try:
            self._session.set_plan_config(
                change(self.orders if self.orders.plan is plan else compute_order_plan(plan))
            )
        except InputError as error:
            self.message_banner.show_message(str(error))
            return False
        return True

    def _export(self, export_files: Callable[[OrderPlan, Ints], None]) -> None:
        """The listed items are exported, so that a filter selects one supplier."""

        def export_current_orders() -> None:
            if orders := self.orders:
                series = self._listed_series
                is_restricted = self.placed_only_action.isChecked() and orders.is_placed.any()
                export_files(orders, series[orders.is_placed[series]] if is_restricted else series)

        self.worker.call_when_idle(export_current_orders)
