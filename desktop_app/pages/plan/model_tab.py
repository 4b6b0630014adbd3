"""The Model tab: compares models on the selection's own history, and pins one to it."""

from functools import partial

import numpy as np
import pandas as pd
from PySide6.QtWidgets import QStackedWidget

from core.common import formatting
from core.common.arrays import sum_across_series
from core.common.notices import InputError, format_count
from core.models.base import Model
from core.models.forecast import ForecastSource
from core.pipeline.scopes import format_scope
from core.pipeline.series_lookup import SeriesLookup, convert_scope_to_selection
from core.pipeline.series_settings import describe_model_settings
from core.planning.plan import Plan
from core.services import model_pins
from core.services.model_pins import ModelCandidate
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.session import Session
from desktop_app.theme import get_line_color
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart
from desktop_app.widgets.controls.basics import (
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.controls.job_progress import JobProgressBar
from desktop_app.widgets.controls.parameter_form import ParameterForm
from desktop_app.widgets.tables.frame_view import ColumnFormatters, FrameView

HEADER_TOOLTIPS = {
    "Error": "The absolute error in the backtest, as a share of sales.",
    "Bias": "How far the backtest's total was above or below sales.",
    "Forecast": "The total over the horizon, in units.",
}
MAX_VISIBLE_PINS = 2
# The chart shows this many horizons before the backtest.
EARLIER_HORIZON_COUNT = 2


class ModelTab(PlanTab):
    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        model_classes = model_pins.list_pinnable_models()
        self._models: list[Model] = [model_classes[name]() for name in model_pins.DEFAULT_CANDIDATE_NAMES]
        self._candidates: list[ModelCandidate] = []
        self._candidates_key: tuple[object, ...] = ()
        session.dataset_changed.connect(lambda: setattr(self, "_candidates_key", ()))
        self._edited_model = self._models[0]
        self._added_model: Model | None = None
        self.description_label = create_label(variant="quiet")
        self.chart = TimeChart("Models compared")
        self.table = FrameView("Candidates", is_sortable=True, stretch_first_column=True)
        self.table.frame_model.header_tooltips = HEADER_TOOLTIPS
        self.pins_table = FrameView("Pinned models", stretch_first_column=True)
        options = {model_class: model_class.title for model_class in model_classes.values()}
        self.model_combo = ValueComboBox("Another model", options)
        self.model_combo.setPlaceholderText("Try another model, or other settings")
        self.parameter_form = ParameterForm()
        self.try_button = create_button("Compare it", self._add_candidate)
        self.pin_button = create_button("Use the selected model", self._pin_selected_model, is_primary=True)
        self._upper_stack = QStackedWidget()
        self._upper_stack.addWidget(self.chart)
        self._upper_stack.addWidget(self.parameter_form)
        toolbar = create_row(self.model_combo, self.try_button, self.pin_button, expanding=self.model_combo)
        layout = create_column(
            self.description_label,
            self._upper_stack,
            toolbar,
            self.problem_banner,
            self.table,
            self.pins_table,
            JobProgressBar(self.worker),
        )
        layout.setStretchFactor(self._upper_stack, 1)
        layout.setStretchFactor(self.table, 1)
        self.setLayout(layout)
        self.try_button.setEnabled(False)

        self.model_combo.value_selected.connect(self._edit_model)
        self.parameter_form.model_changed.connect(partial(setattr, self, "_edited_model"))
        self.table.row_selected.connect(self._draw_candidate)
        self.pins_table.clicked.connect(self._open_pinned_series)

    def show_plan(self, plan: Plan) -> None:
        scope, pins = self.scope, plan.plan_config.pins
        rows = [(format_scope(pin.scope), describe_model_settings(pin.model)) for pin in pins]
        self.pins_table.show_frame(pd.DataFrame(rows, columns=[f"Pinned ({len(pins)})", "Model"]))
        self.pins_table.set_visible_row_count(min(MAX_VISIBLE_PINS, len(pins)))
        self.pins_table.setVisible(bool(pins))
        own_model = next((pin.model for pin in pins if pin.scope == scope), None)
        sources = plan.result.forecast.sources[plan.base_plan.source_indices]
        pinned_count = int(
            (sources[plan.base_plan.series_lookup.compute_series_mask(scope)] == ForecastSource.PINNED).sum()
        )
        text = f"It is forecast by {describe_model_settings(own_model) if own_model else plan.result.selected.title}"
        if pinned_count and not own_model:
            text += f", except for {format_count(pinned_count, 'pinned series', 'pinned series')}"
        self.description_label.setText(f"{text}. Each candidate is fitted to the selection alone.")
        models = list(dict.fromkeys([*self._models, *filter(None, [own_model])]))
        key = plan.result.backtest, plan.result.selected, scope, models

        def show_candidates(candidates: list[ModelCandidate]) -> None:
            self._candidates, self._candidates_key = candidates, key
            formatters: ColumnFormatters = {
                "Error": formatting.format_percent,
                "Bias": partial(formatting.format_percent, signed=True),
            }
            self.table.show_frame(model_pins.build_candidate_table(candidates), formatters)
            shown_model = self._added_model or own_model
            self._added_model = None
            self.table.select_row_by_label([candidate.model for candidate in candidates].index(shown_model))
            self._draw_candidate(self.table.current_row_label)
            self.pin_button.setEnabled(True)

        if key != self._candidates_key:
            self._candidates, self._candidates_key = [], ()
            self.pin_button.setEnabled(False)
            self.table.show_frame(model_pins.build_candidate_table([]))
            job = partial(model_pins.compare_candidates, plan.result, scope, models)
            self.worker.start_job(job, show_candidates, self._report_failure)

    def _report_failure(self, message: str) -> None:
        """A model that fails would otherwise fail every later comparison."""
        if self._added_model:
            self._models.remove(self._added_model)
            self._added_model = None
            self.deferred_refresh.request_refresh()
        self.problem_banner.show_message(message)

    def _draw_candidate(self, row: int) -> None:
        self._upper_stack.setCurrentWidget(self.chart)
        result = self.plan.result
        panel, horizon = result.dataset.panel, result.dataset.horizon
        past_periods = result.backtest.period_indices if result.backtest.splits else np.zeros(0, int)
        start = max(
            0, past_periods.min(initial=panel.history_length) - max(12, EARLIER_HORIZON_COUNT * horizon)
        )
        actuals = sum_across_series(panel.values[SeriesLookup(panel).compute_series_mask(self.scope), start:])
        lines = [ChartLine("Actuals", panel.dates[start : panel.history_length], actuals, "history")]
        dates = panel.dates[np.append(past_periods, panel.history_length + np.arange(horizon))]
        for index in dict.fromkeys([0, row]):
            candidate = self._candidates[index]
            values = np.append(candidate.backtest_values, candidate.forecast_values)
            lines.append(ChartLine(candidate.title, dates, values, get_line_color(bool(index))))
        self.chart.show_lines(
            lines,
            panel.period,
            f"{self.plan.base_plan.value_label} per {panel.period.noun}",
            panel.dates[panel.history_length],
        )

    def _edit_model(self, model_class: type[Model]) -> None:
        self._edited_model = model_class()
        self.parameter_form.set_model(self._edited_model)
        self._upper_stack.setCurrentWidget(self.parameter_form)
        self.try_button.setEnabled(True)

    def _add_candidate(self) -> None:
        """The model stays among the candidates, so that it can be tried on other series too."""
        self._models = list(dict.fromkeys([*self._models, self._edited_model]))
        self._added_model, self._candidates_key = self._edited_model, ()
        self.model_combo.set_value(None)
        self.try_button.setEnabled(False)
        self.deferred_refresh.request_refresh()

    def _pin_selected_model(self) -> None:
        with self.report_input_errors():
            plan_config, scope = self.plan.plan_config, self.scope
            if model := self._candidates[self.table.current_row_label].model:
                self.session.set_plan_config(model_pins.pin_model(plan_config, scope, model))
            elif own_pins := [pin for pin in plan_config.pins if pin.scope == scope]:
                self.session.set_plan_config(plan_config.remove_records(*own_pins))
            else:
                raise InputError(
                    "No model is pinned to this selection itself. To remove a pin, click it below first."
                )

    def _open_pinned_series(self) -> None:
        scope = self.plan.plan_config.pins[self.pins_table.current_row_label].scope
        self.session.set_selection(convert_scope_to_selection(self.plan.panel, scope))
