"""The settings that a forecast depends on. Settings that only adjust its output are in planning_config.py."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from core.common.notices import InputError, format_list, quote_text
from core.common.parameters import get_parameters
from core.ensembles.auto import Auto
from core.ensembles.comparison import ComparisonEnsemble
from core.ensembles.members import EnsembleMember
from core.features.public_holidays import HolidayConfig
from core.ingestion.config import ImportConfig
from core.ingestion.readers.source import ParseOptions
from core.models.base import Model
from core.pipeline.planning_config import NewItem, PlanConfig
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_settings import HistoryCorrection, ModelPin
from core.postprocessing.reconciliation import ReconciliationOption

MAX_WINDOWS = 12
DEFAULT_COMPARISON_WINDOW_COUNT = 3
PROJECT_SUFFIX = ".shelfcast"


@dataclass(frozen=True)
class ModelSpec:
    """A model in the comparison. ``label`` is the model's name, or ``name_2`` for its second instance."""

    label: str
    model: Model
    # The number of history periods that its hyperparameters were tuned on. No model is scored on them.
    tuning_cutoff: int = 0

    @property
    def title(self) -> str:
        return f"{self.model.title} {self.label.removeprefix(self.model.name).lstrip('_')}".strip()


def append_model_spec(model_specs: tuple[ModelSpec, ...], model: Model) -> tuple[ModelSpec, ...]:
    """Append ``model`` with the first unused label of ``name``, ``name_2``, ``name_3`` and so on."""
    existing_labels = {model_spec.label for model_spec in model_specs}
    candidate_labels = (model.name if suffix == 1 else f"{model.name}_{suffix}" for suffix in count(1))
    label = next(label for label in candidate_labels if label not in existing_labels)
    return (*model_specs, ModelSpec(label, model))


def build_model_specs(*models: Model) -> tuple[ModelSpec, ...]:
    return reduce(append_model_spec, models, ())


def apply_model_setting(model_specs: tuple[ModelSpec, ...], setting: str) -> tuple[ModelSpec, ...]:
    """Return ``model_specs`` with ``setting`` applied, which has the form ``label.parameter=value``."""
    qualified_name, equals_sign, value_text = setting.partition("=")
    label, _, parameter_name = qualified_name.strip().partition(".")
    if not (equals_sign and parameter_name):
        raise InputError(f"{quote_text(setting)} is not of the form model.parameter=value.")
    target_spec = next((model_spec for model_spec in model_specs if model_spec.label == label), None)
    if target_spec is None:
        available_labels = format_list((model_spec.label for model_spec in model_specs), 30)
        raise InputError(f"{quote_text(label)} is not one of the chosen models: {available_labels}.")
    parameters = {parameter.name: parameter for parameter in get_parameters(type(target_spec.model))}
    if parameter_name not in parameters:
        available_names = format_list(parameters, 60) or "none"
        raise InputError(f"{label} has no parameter {quote_text(parameter_name)}. It has: {available_names}.")
    value = parameters[parameter_name].parse_value(value_text)
    updated_spec = replace(target_spec, model=replace(target_spec.model, **{parameter_name: value}))
    return tuple(updated_spec if model_spec is target_spec else model_spec for model_spec in model_specs)


@dataclass(frozen=True)
class ForecastConfig:
    paths: tuple[Path, ...] = ()
    parse_options: ParseOptions = field(default_factory=ParseOptions)
    import_config: ImportConfig = field(default_factory=ImportConfig)
    holidays: HolidayConfig = field(default_factory=HolidayConfig)
    model_specs: tuple[ModelSpec, ...] = build_model_specs(Auto())
    metric: str | None = None
    # With "auto", Auto uses the method with the best backtest, and other models are summed bottom-up.
    reconciliation: ReconciliationOption = "auto"
    # The number of backtest windows. None selects the default of a single model, or that of a comparison.
    requested_window_count: int | None = None
    # The label of the model whose forecast is exported. None selects the best on the leaderboard.
    selected_model: str | None = None
    # These three are derived from the plan, by ``apply_plan_settings``.
    history_corrections: tuple[HistoryCorrection, ...] = ()
    successors: tuple[NewItem, ...] = ()
    pins: tuple[ModelPin, ...] = ()

    def apply_plan_settings(self, plan_config: PlanConfig, horizon_start: np.datetime64) -> ForecastConfig:
        """Copy the parts of ``plan_config`` that the fits depend on, so that only those make a result stale."""
        past_events = (event for event in plan_config.events if parse_timestamp(event.start) < horizon_start)
        corrections = (
            *(HistoryCorrection(event.scope, event.start, event.stop, "ignore") for event in past_events),
            *(replace(correction, note="") for correction in plan_config.history_corrections),
        )
        successors = tuple(
            item
            for item in plan_config.new_items
            if item.is_successor and parse_timestamp(item.start) < horizon_start
        )
        return replace(self, history_corrections=corrections, successors=successors, pins=plan_config.pins)

    @property
    def window_count(self) -> int:
        if self.requested_window_count is not None:
            return self.requested_window_count
        if len(self.model_specs) == 1:
            return self.model_specs[0].model.standalone_fold_count
        return DEFAULT_COMPARISON_WINDOW_COUNT

    def resolve_reconciliation(self, model_spec: ModelSpec) -> ReconciliationOption:
        if self.reconciliation == "auto":
            return model_spec.model.default_reconciliation
        return self.reconciliation

    def get_shared_setting(self, name: str) -> Any:
        """Return the hyperparameter ``name`` of the first model that has it, or None."""
        for model_spec in self.model_specs:
            if _has_setting(model_spec, name):
                return getattr(model_spec.model, name)
        return None

    def apply_shared_settings(self, **settings: Any) -> ForecastConfig:
        """Set each hyperparameter in ``settings`` in every model that has it."""
        model_specs = []
        for model_spec in self.model_specs:
            model_settings = {
                name: value for name, value in settings.items() if _has_setting(model_spec, name)
            }
            model_specs.append(replace(model_spec, model=replace(model_spec.model, **model_settings)))
        return replace(self, model_specs=tuple(model_specs))

    def resolve_execution_order(self) -> list[ModelSpec]:
        """Return ``model_specs`` with the comparison ensembles last, and the other models as their members."""
        ordered_specs = [spec for spec in self.model_specs if not isinstance(spec.model, ComparisonEnsemble)]
        members = tuple(EnsembleMember(spec.label, spec.title, spec.model) for spec in ordered_specs)
        for spec in self.model_specs:
            if isinstance(spec.model, ComparisonEnsemble):
                ensemble = replace(spec.model, members=members) if members else spec.model
                ordered_specs.append(replace(spec, model=ensemble))
        return ordered_specs


def _has_setting(model_spec: ModelSpec, name: str) -> bool:
    return any(parameter.name == name for parameter in get_parameters(type(model_spec.model)))
