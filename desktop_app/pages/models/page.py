"""The Models page, which configures, runs and compares models."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget

from core.common.notices import format_count
from core.evaluation.metrics import METRICS
from desktop_app.pages.models.holidays_tab import HolidaysTab
from desktop_app.pages.models.leaderboard_tab import LeaderboardTab
from desktop_app.pages.models.setup_tab import SetupTab
from desktop_app.pages.models.tuning_tab import TuningTab
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets import formats
from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    Page,
    ValueComboBox,
    create_button,
    create_label,
    create_row,
    format_tooltip,
)

WINDOW_COUNTS = (1, 2, 3, 4, 6, 12)
RECONCILIATION_LABELS = {
    "auto": "Automatic",
    "bottom_up": "Bottom-up",
    "top_down": "Top-down",
    "mint": "Reconciled",
}
METRIC_TOOLTIP = "The error that models aim for and are ranked by. For totals that add up, it is RMSE."
WINDOW_COUNT_TOOLTIP = (
    "How many past stretches each model must forecast unseen. Automatic is one for a lone "
    "model, up to three for Auto, and three for several."
)
RECONCILIATION_TOOLTIP = (
    "Bottom-up sums the series. Top-down shares out a forecast of the total. Reconciled (MinT) "
    "forecasts every level and makes them agree. Automatic lets Auto take what backtests best."
)


class ModelsPage(Page):
    run_requested = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._estimate_worker = Worker(self)
        self._deferred_estimate = DeferredRefresh(self, self._estimate_duration)

        self.setup_tab = SetupTab(session)
        self.holidays_tab = HolidaysTab(session)
        self.leaderboard_tab = LeaderboardTab(session)
        self.tuning_tab = TuningTab(session)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.setup_tab, "Set up")
        self.tabs.addTab(self.holidays_tab, "Holidays")
        self.tabs.addTab(self.leaderboard_tab, "Leaderboard")
        self.tabs.addTab(self.tuning_tab, "Tuning")

        metric_labels = {name: f"{metric.title} ({name.upper()})" for name, metric in METRICS.items()}
        self.metric_combo = ValueComboBox("Metric", {None: "Totals that add up"} | metric_labels)
        self.metric_combo.setMinimumContentsLength(26)
        self.metric_combo.setToolTip(format_tooltip(METRIC_TOOLTIP))
        window_labels = {window_count: format_count(window_count, "window") for window_count in WINDOW_COUNTS}
        self.window_count_combo = ValueComboBox(
            "Backtest windows", {None: "Automatic", 0: "None"} | window_labels
        )
        self.window_count_combo.setMinimumContentsLength(9)
        self.window_count_combo.setToolTip(format_tooltip(WINDOW_COUNT_TOOLTIP))
        self.reconciliation_combo = ValueComboBox("Totals", RECONCILIATION_LABELS)
        self.reconciliation_combo.setMinimumContentsLength(9)
        self.reconciliation_combo.setToolTip(format_tooltip(RECONCILIATION_TOOLTIP))
        self.estimate_label = create_label(variant="quiet", word_wrap=False)
        self.run_button = create_button("Run", self.run_requested.emit, is_primary=True)
        self._build_layout()

        self.metric_combo.value_selected.connect(lambda metric: session.update_config(metric=metric))
        self.reconciliation_combo.value_selected.connect(
            lambda reconciliation: session.update_config(reconciliation=reconciliation)
        )
        self.window_count_combo.value_selected.connect(
            lambda window_count: session.update_config(requested_window_count=window_count)
        )
        session.config_changed.connect(self._show_config)
        session.worker.busy_changed.connect(self._show_config)

    def _build_layout(self) -> None:
        header = create_row(
            create_label("Models", "title"),
            STRETCH,
            create_label("Aim for", word_wrap=False),
            self.metric_combo,
            create_label("Totals", word_wrap=False),
            self.reconciliation_combo,
            create_label("Backtest", word_wrap=False),
            self.window_count_combo,
            self.estimate_label,
            self.run_button,
        )
        self.set_page_layout(header, self.tabs, expanding=self.tabs)

    def _show_config(self) -> None:
        config = self._session.config
        self.metric_combo.set_value(config.metric)
        self.reconciliation_combo.set_value(config.reconciliation)
        self.window_count_combo.set_value(config.requested_window_count)
        self.run_button.setEnabled(bool(config.model_specs))
        self._deferred_estimate.request_refresh()

    def _estimate_duration(self) -> None:
        if not self._session.dataset:
            return
        config = self._session.config
        service = self._session.forecast_service

        def show_estimate(seconds: float) -> None:
            text = f"Takes {formats.format_duration(seconds)}" if config.model_specs else "Tick a model"
            self.estimate_label.setText(text)

        self._estimate_worker.start_job(
            lambda _: service.estimate_seconds(config), show_estimate, self._session.failed.emit
        )
