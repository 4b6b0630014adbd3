"""The window's only mutable state: the two configurations with their undo history, the dataset and the result."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from core.analysis.hierarchy_tree import choose_default_grouping
from core.common.progress import Progress
from core.ingestion.dataset import Dataset
from core.pipeline.config import ForecastConfig
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.planning.plan import Plan, build_plan
from core.replenishment.updates import extend_horizon
from core.services.forecasting import (
    ForecastService,
    is_result_current,
    needs_refit,
    refit_result,
    update_pins,
)
from core.storage.project_file import ProjectState
from core.timeseries.hierarchy import Selection, SelectionKey
from core.timeseries.panel import Panel
from desktop_app.state.jobs import Worker

MAX_UNDO_STEPS = 500


class Session(QObject):
    # Either configuration has changed.
    config_changed = Signal()
    dataset_changed = Signal()
    result_changed = Signal()
    # The result or the plan configuration has changed.
    plan_changed = Signal()
    # Anything that is saved has changed.
    edited = Signal()
    selection_changed = Signal()
    grouping_changed = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.config = ForecastConfig()
        self.plan_config = PlanConfig()
        self.dataset: Dataset | None = None
        self.result: ForecastResult | None = None
        self.grouping: tuple[str, ...] = ()
        self.undo_stack: list[tuple[ForecastConfig, PlanConfig]] = []
        self.redo_stack: list[tuple[ForecastConfig, PlanConfig]] = []
        self.worker = Worker(self)
        self.pin_worker = Worker(self)
        self._selection_key = SelectionKey()
        self._forecast_service: ForecastService | None = None
        self._plan: Plan | None = None
        self.result_changed.connect(self.plan_changed)

    @property
    def is_stale(self) -> bool:
        return self.result is not None and not is_result_current(
            self.result, replace(self.config, pins=self.result.config.pins)
        )

    @property
    def final_result(self) -> ForecastResult | None:
        return None if self.result is None or self.result.is_provisional else self.result

    @property
    def plan(self) -> Plan | None:
        result = self.final_result
        if not (result and self._plan and self._plan.result is result):
            self._plan = build_plan(result, self.plan_config) if result else None
        elif self._plan.plan_config is not self.plan_config:
            self._plan = self._plan.apply_config(self.plan_config)
        return self._plan

    @property
    def project_state(self) -> ProjectState:
        assert self.dataset
        return ProjectState(self.config, self.plan_config, self.dataset, self.final_result)

    @property
    def forecast_service(self) -> ForecastService:
        assert self._forecast_service
        return self._forecast_service

    @property
    def selection(self) -> Selection:
        return self.get_valid_selection(self._get_widest_panel()) if self.dataset else Selection()

    def load_project_state(self, state: ProjectState) -> None:
        self.worker.cancel_job()
        self.pin_worker.cancel_job()
        self.config = state.config.apply_plan_settings(
            state.plan_config, state.dataset.panel.history_edges[-1]
        )
        self.plan_config = state.plan_config
        self.dataset = state.dataset
        self.result = None
        self.grouping = choose_default_grouping(state.dataset.panel)
        self.undo_stack = []
        self.redo_stack = []
        self._selection_key = SelectionKey()
        self._forecast_service = ForecastService(state.dataset)
        self._plan = None
        self.dataset_changed.emit()
        self.result_changed.emit()
        if state.result:
            self._set_result(state.result)
        self.config_changed.emit()
        self.edited.emit()

    def update_config(self, **changes: Any) -> None:
        """``changes`` are fields of ForecastConfig."""
        self._commit_configs(replace(self.config, **changes), self.plan_config)

    def set_plan_config(self, plan_config: PlanConfig) -> None:
        """Raise an InputError, and change nothing, if a new decision in ``plan_config`` cannot be applied."""
        if plan := self.plan:
            self._plan = plan.apply_validated_config(plan_config)
        config = self.config
        if self.dataset:
            config = config.apply_plan_settings(plan_config, self.dataset.panel.history_edges[-1])
        self._commit_configs(config, plan_config)

    def select_model(self, label: str | None) -> None:
        self.update_config(selected_model=label)

    def undo_change(self) -> None:
        if self.undo_stack:
            self.redo_stack.append((self.config, self.plan_config))
            self._apply_configs(*self.undo_stack.pop())

    def redo_change(self) -> None:
        if self.redo_stack:
            self.undo_stack.append((self.config, self.plan_config))
            self._apply_configs(*self.redo_stack.pop())

    def set_selection(self, selection: Selection) -> None:
        if not self.dataset:
            return
        key = self._get_widest_panel().get_selection_key(selection)
        if key != self._selection_key:
            self._selection_key = key
            self.selection_changed.emit()

    def get_valid_selection(self, panel: Panel) -> Selection:
        """Return the selection's row in ``panel``, or the total if ``panel`` lacks it."""
        return panel.find_selection(self._selection_key)

    def set_grouping(self, grouping: tuple[str, ...]) -> None:
        self.grouping = grouping
        columns = self._selection_key.columns
        if columns and columns != grouping[: len(columns)]:
            self.set_selection(Selection())
        self.grouping_changed.emit()

    def run_forecast(self) -> None:
        if not (dataset := self.dataset):
            return
        service, config, order_config = self.forecast_service, self.config, self.plan_config.orders
        on_provisional_result = self.worker.create_relay(self._handle_provisional_result)

        def run_job(progress: Progress) -> ForecastResult:
            extended = extend_horizon(dataset, order_config)
            current_service = service if extended is dataset else ForecastService(extended)
            return current_service.run_forecast(config, progress, on_provisional_result)

        self.worker.start_job(run_job, self._handle_final_result, self.failed.emit)

    def ensure_fitted_model(self) -> bool:
        """Return whether the result has a fit. If not, start a refit, after which ``result_changed`` is emitted."""
        if not (self.result and needs_refit(self.result)):
            return True
        if not self.worker.is_busy:
            self.worker.start_job(partial(refit_result, self.result), self._set_result, self.failed.emit)
        return False

    def _commit_configs(self, config: ForecastConfig, plan_config: PlanConfig) -> None:
        if (config, plan_config) != (self.config, self.plan_config):
            self.undo_stack = [*self.undo_stack[-MAX_UNDO_STEPS:], (self.config, self.plan_config)]
            self.redo_stack = []
            self._apply_configs(config, plan_config)

    def _apply_configs(self, config: ForecastConfig, plan_config: PlanConfig) -> None:
        has_plan_changed = plan_config is not self.plan_config
        has_model_changed = config.selected_model != self.config.selected_model
        have_pins_changed = config.pins != self.config.pins
        self.config = config
        self.plan_config = plan_config
        self.config_changed.emit()
        if has_plan_changed:
            self.plan_changed.emit()
        if self.result and has_model_changed:
            self._set_result(self.result)
        elif have_pins_changed:
            self._update_pins()
        self.edited.emit()

    def _update_pins(self) -> None:
        self.pin_worker.cancel_job()
        if (result := self.final_result) and result.config.pins != self.config.pins:
            self.pin_worker.start_job(
                partial(update_pins, result, self.config), self._handle_final_result, self.failed.emit
            )

    def _get_widest_panel(self) -> Panel:
        """The plan's panel has the dataset's series in the same rows, followed by the new items."""
        assert self.dataset
        return self.plan.panel if self.plan else self.dataset.panel

    def _handle_provisional_result(self, result: ForecastResult) -> None:
        """A final result is not replaced by a provisional one, because the run may be cancelled."""
        if not self.final_result:
            self._set_result(result)

    def _handle_final_result(self, result: ForecastResult) -> None:
        if self.dataset and result.dataset.panel.horizon != self.dataset.panel.horizon:
            # The orders have extended the horizon.
            self.dataset, self._forecast_service = result.dataset, ForecastService(result.dataset)
        self._set_result(result)
        self.edited.emit()

    def _set_result(self, result: ForecastResult) -> None:
        # The user may have selected another model while the job ran.
        self.result = result.select_model(self.config.selected_model)
        self.result_changed.emit()
        self._update_pins()
