"""Searches a model's hyperparameters within a time budget, and validates the result on a later window."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from core.common.notices import InputError, format_count
from core.common.parameters import Parameter, get_parameters
from core.common.progress import DeadlineExceeded, Progress
from core.evaluation.forecast_cache import EnsembleModel, ForecastCache
from core.evaluation.metrics import EvaluationSplit, Metric
from core.evaluation.windows import build_rolling_windows
from core.models.base import Model
from core.models.forecast import compute_forecast

if TYPE_CHECKING:
    import optuna

SearchMethod = Literal["bayesian", "random"]
# The search uses the earliest of these windows, which leaves the default three for the leaderboard.
TUNING_WINDOW_COUNT = 4
MAX_TRIALS = 500
# The share of the progress range that the search takes. Validation takes the remainder.
SEARCH_PROGRESS_SHARE = 0.85


@dataclass(frozen=True)
class Trial:
    model: Model
    score: float


@dataclass(frozen=True)
class TuningResult:
    trials: tuple[Trial, ...]
    best_model: Model
    # The number of history periods that the search has seen. Both scores are from a later window.
    search_end_index: int
    initial_score: float
    tuned_score: float

    def describe_outcome(self, metric: Metric) -> str:
        prefix = f"After {format_count(len(self.trials), 'trial')}"
        if self.best_model == self.trials[0].model:
            return f"{prefix}, nothing beat the present settings."
        description = (
            f"{prefix}, {metric.name.upper()} went from {metric.format_score(self.initial_score)} "
            f"to {metric.format_score(self.tuned_score)} on later sales that the search did not see."
        )
        if self.tuned_score >= self.initial_score:
            description += " The gain did not hold there."
        return description


def get_tunable_parameters(model: Model) -> list[Parameter]:
    if isinstance(model, EnsembleModel):
        return []
    return [parameter for parameter in get_parameters(type(model)) if parameter.metadata.search_space]


def tune_hyperparameters(
    forecast_cache: ForecastCache,
    model: Model,
    budget_seconds: float,
    search_method: SearchMethod,
    progress: Progress,
    on_trial: Callable[[Trial], Any] = lambda _: None,
) -> TuningResult:
    """Search on the earliest window, and score ``model`` and the best candidate on the latest one.

    The first trial is ``model`` unchanged, and it finishes even if it exceeds ``budget_seconds``.
    """
    windows = build_rolling_windows(forecast_cache.panel, TUNING_WINDOW_COUNT)
    parameters = get_tunable_parameters(model)
    if not parameters:
        raise InputError(f"{model.title} has no settings to tune.")
    if len(windows) < 2:
        raise InputError(
            "The history is too short to tune on one backtest window and validate on another: it has "
            f"{format_count(forecast_cache.panel.history_length, 'period')}."
        )
    search_window = windows[0]
    validation_window = windows[-1]
    study = _create_study(search_method)
    split = forecast_cache.get_split(search_window)
    start_time = time.monotonic()
    search_progress = progress.create_subtask(0, SEARCH_PROGRESS_SHARE, f"Tuning {model.title}")

    def report_elapsed_fraction(*_: object) -> None:
        search_progress.report_fraction(min(1, (time.monotonic() - start_time) / budget_seconds))

    trial_progress = replace(search_progress, listener=report_elapsed_fraction)
    scores = {model: forecast_cache.compute_score(model, search_window, trial_progress)}
    if np.isnan(scores[model]):
        raise InputError(
            f"{forecast_cache.metric.name.upper()} is undefined for these sales. Choose another metric."
        )
    on_trial(Trial(model, scores[model]))
    with suppress(DeadlineExceeded):
        deadline_progress = replace(trial_progress, deadline=start_time + budget_seconds)
        for _ in range(MAX_TRIALS):
            deadline_progress.check_cancelled()
            optuna_trial = study.ask()
            settings = {parameter.name: _suggest_value(optuna_trial, parameter) for parameter in parameters}
            candidate = replace(model, **settings)
            if candidate not in scores:
                try:
                    scores[candidate] = _score_candidate(forecast_cache, candidate, split, deadline_progress)
                except Exception:
                    _record_failed_trial(study, optuna_trial)
                    continue
                on_trial(Trial(candidate, scores[candidate]))
            study.tell(optuna_trial, scores[candidate])
    best_model = min(scores, key=scores.__getitem__)
    validation_progress = progress.create_subtask(SEARCH_PROGRESS_SHARE, 1, "Checking on later sales")
    initial_score = forecast_cache.compute_score(
        model, validation_window, validation_progress.create_subtask(0, 0.5)
    )
    tuned_score = forecast_cache.compute_score(
        best_model, validation_window, validation_progress.create_subtask(0.5, 1)
    )
    return TuningResult(
        trials=tuple(Trial(candidate, score) for candidate, score in scores.items()),
        best_model=best_model,
        search_end_index=search_window.end,
        initial_score=initial_score,
        tuned_score=tuned_score,
    )


def _create_study(search_method: SearchMethod) -> optuna.Study:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if search_method == "bayesian":
        return optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=6, seed=0))
    return optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))


def _record_failed_trial(study: optuna.Study, optuna_trial: optuna.Trial) -> None:
    import optuna

    study.tell(optuna_trial, state=optuna.trial.TrialState.FAIL)


def _score_candidate(
    forecast_cache: ForecastCache, candidate: Model, split: EvaluationSplit, progress: Progress
) -> float:
    """Score ``candidate`` on ``split`` without storing its forecast in ``forecast_cache``."""
    forecast = compute_forecast(
        candidate, split.panel, forecast_cache.objective, progress, corrections=forecast_cache.corrections
    )
    return forecast_cache.metric.compute_score(split, forecast.values)


def _suggest_value(optuna_trial: optuna.Trial, parameter: Parameter) -> Any:
    if parameter.value_type in (bool, str):
        return optuna_trial.suggest_categorical(parameter.name, parameter.metadata.search_space)
    low, high = parameter.metadata.search_space
    is_log_scale = low > 0 and high / low >= 10
    if parameter.value_type is int:
        return optuna_trial.suggest_int(parameter.name, low, high, log=is_log_scale)
    # The value is rounded to the settings form's precision, so that applying it gives exactly this model.
    return round(optuna_trial.suggest_float(parameter.name, low, high, log=is_log_scale), 3)
