"""The Plan page: the series tree, and a tab for each task of the planning cycle."""

from functools import partial

from PySide6.QtWidgets import QMenu, QPushButton, QStackedWidget, QTabBar

from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.planning.series_classes import compute_class_mask
from core.reporting.tree_metrics import compute_plan_tree_metrics
from desktop_app.pages.plan.events_tab import EventsTab
from desktop_app.pages.plan.finance_tab import FinanceTab
from desktop_app.pages.plan.history_tab import HistoryTab
from desktop_app.pages.plan.items_tab import ItemsTab
from desktop_app.pages.plan.model_tab import ModelTab
from desktop_app.pages.plan.overrides_tab import OverridesTab
from desktop_app.pages.plan.review_tab import ReviewTab
from desktop_app.pages.plan.scenarios_tab import ScenariosTab
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.pages.plan.tracking_tab import TrackingTab
from desktop_app.pages.plan.worksheet_tab import WorksheetTab
from desktop_app.pages.series_panel import SeriesPanel
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    Banner,
    Page,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
    create_splitter,
    wrap_layout,
)
from desktop_app.widgets.empty_state import EmptyState

STALE_MESSAGE = (
    "The settings or the history have changed since this forecast was made. A new run keeps the overrides."
)
HEADER_TOOLTIPS = {
    "Final": "The final forecast, over the whole horizon.",
    "Override": "How far the final forecast is from the baseline forecast.",
    "Growth": "On the same periods last year.",
}


class PlanPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        # The plan, measure and class of the tree, which is rebuilt only when one of them changes.
        self._tree_source: tuple[Plan | None, Measure, str] | None = None
        self.view_options = PlanViewOptions(self, session)
        self.selection_label = create_label(variant="figure")
        self.stale_banner = Banner()
        self.series_panel = SeriesPanel(session, HEADER_TOOLTIPS)
        self.series_panel.tree_view.is_sparkline_visible = False

        self.worksheet_tab = WorksheetTab(session, self.view_options)
        self.review_tab = ReviewTab(session, self.view_options)
        self.history_tab = HistoryTab(session, self.view_options)
        self.model_tab = ModelTab(session, self.view_options)
        self.events_tab = EventsTab(session, self.view_options)
        self.items_tab = ItemsTab(session, self.view_options)
        self.scenarios_tab = ScenariosTab(session, self.view_options)
        self.overrides_tab = OverridesTab(session, self.view_options)
        self.tracking_tab = TrackingTab(session, self.view_options)
        self.finance_tab = FinanceTab(session, self.view_options)
        # The bar spans the tree too, because the tabs' titles would not fit beside it.
        self.tab_bar = QTabBar(expanding=False, drawBase=False)
        self.tab_bar.setAccessibleName("Planning tasks")
        self.tabs = QStackedWidget()
        for title, tab in {
            "Worksheet": self.worksheet_tab,
            "Review": self.review_tab,
            "Tracking": self.tracking_tab,
            "History": self.history_tab,
            "Model": self.model_tab,
            "Events": self.events_tab,
            "Items": self.items_tab,
            "What if": self.scenarios_tab,
            "Overrides": self.overrides_tab,
            "Money and calendar": self.finance_tab,
        }.items():
            self.tab_bar.addTab(title)
            self.tabs.addWidget(tab)
        self.tab_bar.currentChanged.connect(self.tabs.setCurrentIndex)
        self.tabs.currentChanged.connect(self.tab_bar.setCurrentIndex)
        self.tabs.currentChanged.connect(self._refresh_content)
        self.review_tab.worksheet_requested.connect(self._open_worksheet)
        self.run_button = create_button("Run it again", session.run_forecast, is_primary=True)

        update_button = QPushButton("Update with new data")
        update_menu = QMenu(update_button)
        update_button.setMenu(update_menu)
        self.directory_update_action = update_menu.addAction("From a folder…")
        self.files_update_action = update_menu.addAction("From files…")
        self._toolbar = wrap_layout(
            create_row(
                self.view_options.class_combo,
                self.view_options.measure_combo,
                self.view_options.period_combo,
                update_button,
            )
        )
        self._series_card = create_card(create_column(self.series_panel))
        self._content_stack = QStackedWidget()
        self._build_layout()

        self.view_options.changed.connect(self._refresh_content)
        session.config_changed.connect(self._update_stale_banner)
        session.result_changed.connect(self._update_stale_banner)

    def _build_layout(self) -> None:
        self._content_stack.addWidget(EmptyState(self._session.worker, self._session.run_forecast))
        tabs_card = create_card(create_column(self.tabs))
        splitter = create_splitter("plan", self._series_card, tabs_card, width=405)
        self._content_stack.addWidget(wrap_layout(create_column(self.tab_bar, splitter, expanding=splitter)))
        title_row = create_row(
            create_label("Plan", "title", word_wrap=False),
            self.selection_label,
            self._toolbar,
            expanding=self.selection_label,
        )
        title_row.setSpacing(18)
        stale_row = create_row(self.stale_banner, self.run_button, expanding=self.stale_banner)
        self.set_page_layout(title_row, stale_row, self._content_stack, expanding=self._content_stack)
        self._update_stale_banner()

    def _open_worksheet(self) -> None:
        self.tabs.setCurrentWidget(self.worksheet_tab)
        self.worksheet_tab.view.setFocus()

    def _update_stale_banner(self) -> None:
        self.stale_banner.show_message(STALE_MESSAGE if self._session.is_stale else "", "warning")
        self.run_button.setVisible(self._session.is_stale)

    def _refresh_content(self) -> None:
        plan = self._session.plan
        measure, class_letters = self.view_options.measure, self.view_options.class_letters
        self._content_stack.setCurrentIndex(int(plan is not None))
        self._toolbar.setVisible(plan is not None)
        if plan:
            selection = self._session.get_valid_selection(plan.panel)
            self.selection_label.setText(plan.panel.format_selection_name(selection))
            tab = self.tabs.currentWidget()
            assert isinstance(tab, PlanTab)
            self.view_options.class_combo.setVisible(plan.panel.series_count > 1)
            self._series_card.setVisible(tab.needs_series_tree and plan.panel.series_count > 1)
            if self._tree_source != (plan, measure, class_letters):
                self.series_panel.set_source(
                    plan.panel,
                    partial(compute_plan_tree_metrics, plan, measure),
                    partial(compute_class_mask, plan, class_letters),
                )
        else:
            self.selection_label.setText("")
        self._tree_source = (plan, measure, class_letters)
