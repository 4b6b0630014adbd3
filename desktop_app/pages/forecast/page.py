"""The Forecast page, which shows the history and forecast of the total, a group or a series."""

from functools import partial

from PySide6.QtWidgets import QMenu, QPushButton, QStackedWidget

from core.common.parameters import get_parameters
from core.ensembles.auto import Auto
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.planning.plan import build_plan
from core.reporting.tree_metrics import compute_forecast_tree_metrics
from core.timeseries.hierarchy import Selection
from desktop_app.pages.forecast.detail import ForecastDetailPanel
from desktop_app.pages.series_panel import SeriesPanel
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    STRETCH,
    Banner,
    Page,
    ValueComboBox,
    create_card,
    create_column,
    create_label,
    create_row,
    create_splitter,
    format_tooltip,
    wrap_layout,
)
from desktop_app.widgets.empty_state import EmptyState
from desktop_app.widgets.method_panel import MethodPanel
from desktop_app.widgets.run_status import describe_run_status

EFFORT_LABELS = {"quick": "Quick", "standard": "Standard", "thorough": "Thorough"}
HEADER_TOOLTIPS = {
    "Trend": "Recent sales, and then the forecast.",
    "Baseline": "The forecast before overrides, over the whole horizon.",
    "Growth": "On the same periods last year.",
    "Error": "The forecast error in the backtest, as a share of sales.",
}


class ForecastPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

        self.effort_combo = ValueComboBox("Effort", EFFORT_LABELS)
        effort_help = get_parameters(Auto)[0].metadata.help
        self.effort_combo.setToolTip(format_tooltip(f"{effort_help} Set the budget on the Models page."))
        self.model_combo = ValueComboBox("Model in use")
        self.model_combo.setMinimumContentsLength(16)
        self.compare_button = QPushButton("Compare")
        self.compare_button.setMenu(QMenu(self.compare_button))
        self.method_panel = MethodPanel(self, session)
        self.stale_banner = Banner()
        self.series_panel = SeriesPanel(session, HEADER_TOOLTIPS)
        self.detail_panel = ForecastDetailPanel(session)
        self.empty_state = EmptyState(session.worker, session.run_forecast)
        self._build_layout()

        self.effort_combo.value_selected.connect(self._run_with_effort)
        self.model_combo.value_selected.connect(session.select_model)
        self.compare_button.menu().triggered.connect(
            lambda: self.detail_panel.set_compared_models(self._get_compared_labels())
        )
        session.worker.busy_changed.connect(self._update_run_status)
        session.config_changed.connect(self._update_run_status)
        session.result_changed.connect(self._show_result)
        self._show_result()

    def show_series(self, series_index: int) -> None:
        self.series_panel.search_edit.clear()
        self._session.set_selection(Selection(row=series_index))

    def _build_layout(self) -> None:
        self._content_stack = QStackedWidget()
        self._content_stack.addWidget(self.empty_state)
        self._side_card = create_card(create_column(self.series_panel))
        self._content_stack.addWidget(
            create_splitter("forecast", self._side_card, self.detail_panel, width=480)
        )
        self._model_field = wrap_layout(
            create_row(create_label("Model in use", word_wrap=False), self.model_combo, self.compare_button)
        )
        self._effort_field = wrap_layout(
            create_row(create_label("Effort", word_wrap=False), self.effort_combo)
        )
        header = create_row(
            create_label("Forecast", "title"),
            STRETCH,
            self._effort_field,
            self._model_field,
            self.method_panel.button,
        )
        self.set_page_layout(
            header, self.method_panel, self.stale_banner, self._content_stack, expanding=self._content_stack
        )

    def _update_run_status(self) -> None:
        """Update the stale-result banner, and the effort, which is hidden if no model has that setting."""
        self.stale_banner.show_message(describe_run_status(self._session), "warning")
        effort = self._session.config.get_shared_setting("effort")
        self._effort_field.setVisible(effort is not None)
        self.effort_combo.set_value(effort)

    def _run_with_effort(self, effort: str) -> None:
        config = self._session.config.apply_shared_settings(effort=effort)
        self._session.update_config(model_specs=config.model_specs)
        self._session.run_forecast()

    def _show_result(self) -> None:
        result = self._session.result
        self._update_run_status()
        self._content_stack.setCurrentIndex(0 if result is None else 1)
        self._model_field.setVisible(result is not None and len(result.successful_results) > 1)
        if not result:
            return
        self._side_card.setVisible(result.history.series_count > 1)
        self._populate_model_options(result)
        baseline_plan = build_plan(result, PlanConfig())
        self.series_panel.set_source(result.history, partial(compute_forecast_tree_metrics, baseline_plan))

    def _populate_model_options(self, result: ForecastResult) -> None:
        """Fill the model combo box and the Compare menu. Models that were compared remain checked."""
        titles_by_label = {
            label: model_result.title for label, model_result in result.successful_results.items()
        }
        self.model_combo.set_options(titles_by_label, current=result.selected.label)
        compared_labels = self._get_compared_labels()
        menu = self.compare_button.menu()
        menu.clear()
        for label, model_result in result.successful_results.items():
            if model_result is not result.selected:
                action = menu.addAction(model_result.title)
                action.setData(label)
                action.setCheckable(True)
                action.setChecked(label in compared_labels)

    def _get_compared_labels(self) -> list[str]:
        return [action.data() for action in self.compare_button.menu().actions() if action.isChecked()]
