"""Forecasts the members of an ensemble, and records those that fail."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from core.common.arrays import Floats
from core.common.progress import Progress
from core.common.threads import map_in_threads
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.metrics import EvaluationSplit
from core.evaluation.windows import Window
from core.models.base import Model, Objective
from core.models.forecast import Forecast, MemberFailure
from core.preprocessing.corrections import preprocess_history

MAX_ERROR_LENGTH = 300
# Up to this size, members are fitted side by side. Beyond it, each uses all cores, and memory is the limit.
MAX_PARALLEL_CELLS = 1_000_000

logger = logging.getLogger(__name__)


class AllMembersFailedError(RuntimeError):
    pass


@dataclass(frozen=True)
class EnsembleMember:
    # Stored weights refer to ``id``, so it must not change. ``title`` is display text.
    id: str
    title: str
    model: Model
    weight: float = 1


@dataclass(frozen=True, eq=False)
class MemberBacktest:
    """The forecasts of the members that succeeded, for the windows that one cutoff may learn from."""

    folds: dict[EnsembleMember, list[Forecast]]
    failures: tuple[MemberFailure, ...]
    forecast_cache: ForecastCache
    window: Window
    training_windows: tuple[Window, ...]

    @cached_property
    def fold_predictions(self) -> dict[EnsembleMember, Floats]:
        """Each is windows × series × horizon."""
        return {member: np.array([fold.values for fold in folds]) for member, folds in self.folds.items()}

    @cached_property
    def training_splits(self) -> list[EvaluationSplit]:
        """The actuals lack the anomalies known at ``window``'s cutoff, which would reward the highest member."""
        cache = self.forecast_cache
        anomaly_mask = preprocess_history(cache.get_split(self.window).panel, cache.corrections).anomaly_mask
        splits = []
        for window in self.training_windows:
            split = cache.get_split(window)
            is_anomaly = anomaly_mask[:, window.cutoff : window.end]
            splits.append(replace(split, actuals=np.where(is_anomaly, np.float32(np.nan), split.actuals)))
        return splits

    def compute_error(self, predictions: Floats) -> float:
        """Return the mean score of ``predictions`` over the training windows."""
        return self.forecast_cache.metric.compute_mean_score(self.training_splits, predictions)

    def compute_series_losses(self, predictions: Floats) -> Floats:
        """Return each series' total loss over the training windows, under the objective."""
        actuals = np.array([split.actuals for split in self.training_splits], float)
        objective = self.forecast_cache.objective
        if objective is Objective.LOG:
            predictions, actuals = np.log1p(np.maximum(predictions, 0)), np.log1p(np.maximum(actuals, 0))
        return np.nansum(abs(predictions - actuals) ** (1 if objective.targets_median else 2), axis=(0, 2))

    def forecast_members(self, members: Sequence[EnsembleMember], progress: Progress) -> MemberForecasts:
        """Forecast ``window`` with each of ``members``. One that raises is left out and recorded."""
        cache = self.forecast_cache
        forecasts = {}
        failures = list(self.failures)
        durations = [cache.estimate_remaining_seconds(member.model, (), self.window) for member in members]
        if cache.panel.values.size <= MAX_PARALLEL_CELLS:
            slowest_first = [members[index] for index in np.argsort(durations)[::-1]]
            forecast_member = partial(self._forecast_member, progress.create_silent_subtask())
            outcomes = dict(
                zip(slowest_first, map_in_threads(forecast_member, slowest_first, progress), strict=True)
            )
        else:
            subtasks = progress.iter_subtasks(durations)
            outcomes = dict(
                zip(members, map(self._forecast_member, subtasks, members, strict=True), strict=True)
            )
        for member in members:
            outcome = outcomes[member]
            if isinstance(outcome, MemberFailure):
                failures.append(outcome)
            else:
                forecasts[member] = outcome
                failures += outcome.member_failures
        if not forecasts:
            causes = "; ".join(f"{failure.title}: {failure.message}" for failure in failures)
            raise AllMembersFailedError(f"none of its models gave a forecast ({causes})")
        return MemberForecasts(forecasts, tuple(failures), self)

    def _forecast_member(self, progress: Progress, member: EnsembleMember) -> Forecast | MemberFailure:
        try:
            return self.forecast_cache.get_forecast(
                member.model, self.window, progress, self.training_windows
            )
        except Exception as error:
            return record_member_failure(member, self.window, error)


@dataclass(frozen=True, eq=False)
class MemberForecasts:
    forecasts: dict[EnsembleMember, Forecast]
    # Those of the backtest and of nested ensembles are included.
    failures: tuple[MemberFailure, ...]
    backtest: MemberBacktest


def backtest_members(
    forecast_cache: ForecastCache,
    members: Sequence[EnsembleMember],
    window: Window,
    training_windows: tuple[Window, ...],
    progress: Progress,
) -> MemberBacktest:
    """Forecast ``training_windows`` with each member. One that raises is left out and recorded."""
    folds = {}
    failures = []
    for member in members:
        try:
            folds[member] = [
                forecast_cache.get_forecast(
                    member.model, fold, progress.create_silent_subtask(), training_windows
                )
                for fold in training_windows
            ]
        except Exception as error:
            failures.append(record_member_failure(member, window, error))
    return MemberBacktest(folds, tuple(failures), forecast_cache, window, training_windows)


def collect_member_forecasts(
    forecast_cache: ForecastCache,
    members: Sequence[EnsembleMember],
    window: Window,
    training_windows: tuple[Window, ...],
    progress: Progress,
) -> MemberForecasts:
    backtest = backtest_members(forecast_cache, members, window, training_windows, progress)
    return backtest.forecast_members(list(backtest.folds), progress)


def record_member_failure(member: EnsembleMember, window: Window, error: Exception) -> MemberFailure:
    """Log ``error`` with its traceback, and return the record that the forecast carries."""
    logger.warning("Ensemble member %r failed at cutoff=%d", member.id, window.cutoff, exc_info=error)
    return MemberFailure(member.id, member.title, window.cutoff, describe_error(error))


def describe_error(error: Exception) -> str:
    """Return one line of bounded length, for a notice or a table cell."""
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    first_line = str(error).strip().partition("\n")[0]
    return first_line[:MAX_ERROR_LENGTH] or type(error).__name__
