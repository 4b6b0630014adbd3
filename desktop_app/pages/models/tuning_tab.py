"""The Tuning tab, which searches one model's hyperparameters, plots the trials and applies the best."""

from functools import partial

import numpy as np
from PySide6.QtWidgets import QSpinBox, QWidget

from core.common.parameters import format_changed_settings
from core.evaluation.metrics import Metric
from core.evaluation.tuning import Trial, TuningResult
from core.pipeline.config import ModelSpec
from core.services.forecasting import apply_tuning, list_tunable_models
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.theme import get_line_color
from desktop_app.widgets.charts.plots import SequenceChart
from desktop_app.widgets.controls.basics import (
    STRETCH,
    Banner,
    ValueComboBox,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.controls.job_progress import JobProgressBar

TUNING_DESCRIPTION = (
    "Settings are tried on an earlier stretch of the history. The best are then checked on a later one."
)
NO_TUNABLE_MODEL_MESSAGE = "Tick a model with settings under Set up. Auto tunes itself at thorough effort."
SEARCH_METHOD_LABELS = {"bayesian": "Bayesian", "random": "Random"}


class TuningTab(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.worker = Worker(self)
        self.trials: list[Trial] = []
        # The model label and the result of a search that has finished but has not been applied.
        self._pending_tuning: tuple[str, TuningResult] | None = None

        self.model_combo = ValueComboBox("Model to tune")
        self.search_combo = ValueComboBox("Search", SEARCH_METHOD_LABELS, current="bayesian")
        self.budget_spin_box = QSpinBox(minimum=1, maximum=86_400, value=60, suffix=" seconds")
        self.budget_spin_box.setAccessibleName("Time budget")
        self.start_button = create_button("Start tuning", self._start_tuning, is_primary=True)
        self.apply_button = create_button("Apply the best", self._apply_best_settings)
        self._no_model_banner = Banner()
        self.result_banner = Banner()
        self._description_label = create_label(TUNING_DESCRIPTION, "quiet")
        self.chart = SequenceChart("Trials")
        self._build_layout()

        session.config_changed.connect(self._populate_model_options)
        session.dataset_changed.connect(self._reset_tuning)
        self.worker.busy_changed.connect(self._update_buttons)
        self._reset_tuning()

    def _build_layout(self) -> None:
        toolbar = create_row(
            create_label("Tune", word_wrap=False),
            self.model_combo,
            create_label("for", word_wrap=False),
            self.budget_spin_box,
            create_label("by", word_wrap=False),
            self.search_combo,
            create_label("search", word_wrap=False),
            self.start_button,
            STRETCH,
            self.apply_button,
        )
        card_layout = create_column(
            toolbar,
            self._no_model_banner,
            self.result_banner,
            self._description_label,
            self.chart,
            JobProgressBar(self.worker),
            expanding=self.chart,
        )
        self.setLayout(create_column(create_card(card_layout)))

    def _populate_model_options(self) -> None:
        titles_by_label = {spec.label: spec.title for spec in list_tunable_models(self._session.config)}
        selected_label = self.model_combo.value
        if selected_label not in titles_by_label:
            selected_label = next(iter(titles_by_label), None)
        self.model_combo.set_options(titles_by_label, selected_label)
        self._no_model_banner.show_message("" if titles_by_label else NO_TUNABLE_MODEL_MESSAGE, "warning")
        self._update_buttons()

    def _update_buttons(self) -> None:
        self.start_button.setEnabled(self.model_combo.value is not None and not self.worker.is_busy)
        self.apply_button.setEnabled(self._can_apply_tuning())

    def _can_apply_tuning(self) -> bool:
        if not self._pending_tuning:
            return False
        label, tuning_result = self._pending_tuning
        is_model_checked = any(spec.label == label for spec in self._session.config.model_specs)
        # The first trial has the settings from before the search.
        return is_model_checked and tuning_result.best_model != tuning_result.trials[0].model

    def _reset_tuning(self) -> None:
        self.worker.cancel_job()
        self.trials = []
        self._pending_tuning = None
        self.result_banner.show_message("")
        self._description_label.setText(TUNING_DESCRIPTION)
        self.chart.show_lines([], x_label="Trial", y_label="Error")
        self._update_buttons()

    def _start_tuning(self) -> None:
        self._reset_tuning()
        config = self._session.config
        service = self._session.forecast_service
        model_spec = next(spec for spec in config.model_specs if spec.label == self.model_combo.value)
        metric = service.get_forecast_cache(config).metric
        budget_seconds = self.budget_spin_box.value()
        search_method = self.search_combo.value
        on_trial = self.worker.create_relay(partial(self._add_trial, metric))
        job = partial(
            service.tune_model, config, model_spec, budget_seconds, search_method, on_trial=on_trial
        )
        on_finished = partial(self._show_tuning_result, model_spec, metric)
        self.worker.start_job(job, on_finished, self.result_banner.show_message)

    def _add_trial(self, metric: Metric, new_trial: Trial) -> None:
        self.trials.append(new_trial)
        scores = np.array([trial.score for trial in self.trials])
        lines = [
            ("Each trial", scores, get_line_color(1)),
            ("Best so far", np.minimum.accumulate(scores), get_line_color(0)),
        ]
        self.chart.show_lines(
            lines,
            x_label="Trial (the first has the present settings)",
            y_label=metric.name.upper(),
            scatter_names=["Each trial"],
        )

    def _show_tuning_result(self, model_spec: ModelSpec, metric: Metric, tuning_result: TuningResult) -> None:
        self._pending_tuning = (model_spec.label, tuning_result)
        variant = "success" if tuning_result.tuned_score < tuning_result.initial_score else "warning"
        self.result_banner.show_message(tuning_result.describe_outcome(metric), variant)
        settings_text = format_changed_settings(tuning_result.best_model) or "the defaults"
        self._description_label.setText(f"Best for {model_spec.title}: {settings_text}")

    def _apply_best_settings(self) -> None:
        assert self._pending_tuning
        label, tuning_result = self._pending_tuning
        self._pending_tuning = None
        tuned_config = apply_tuning(self._session.config, label, tuning_result)
        self._session.update_config(model_specs=tuned_config.model_specs)
        self.result_banner.show_message("Applied. Run the models to forecast with these settings.", "success")
