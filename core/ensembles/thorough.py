"""The search that thorough effort adds to Auto: a tuned booster and the slow models, within a time budget."""

import time
from contextlib import suppress
from dataclasses import replace

from core.common.notices import InputError
from core.common.progress import DeadlineExceeded, Progress
from core.ensembles.members import EnsembleMember, record_member_failure
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.tuning import tune_hyperparameters
from core.evaluation.windows import Window
from core.models.forecast import MemberFailure
from core.models.regression.prophet import Prophet
from core.models.regression.sarima import Sarima
from core.models.trees.boosting import BoostingModel
from core.models.trees.catboost import CatBoost
from core.models.trees.extra_trees import ExtraTrees
from core.models.trees.hybrid import Hybrid

TUNING_BUDGET_SHARE = 0.35
# A slow model's prior weight, as a share of the portfolio's total. The backtest then adjusts it like any other.
SLOW_MODEL_WEIGHT_SHARE = 0.06


class ExtraMemberSearch:
    """Collects every candidate whose backtest and forecast finish within ``budget_seconds`` of its creation."""

    def __init__(
        self,
        forecast_cache: ForecastCache,
        windows: tuple[Window, ...],
        budget_seconds: int,
        progress: Progress,
    ) -> None:
        self._forecast_cache = forecast_cache
        self._windows = windows
        self._budget_seconds = budget_seconds
        self._progress = replace(progress, deadline=time.monotonic() + budget_seconds)
        self.extra_members: list[EnsembleMember] = []
        self.failures: list[MemberFailure] = []
        # The number of history periods that tuning has seen. No window before it may be scored.
        self.tuning_cutoff = 0

    def try_candidates(self, portfolio_members: list[EnsembleMember]) -> None:
        boosters = [member for member in portfolio_members if isinstance(member.model, BoostingModel)]
        slow_weight = SLOW_MODEL_WEIGHT_SHARE * sum(member.weight for member in portfolio_members)
        if self._forecast_cache.panel.period.duration_days > 7:
            slow_models = [Sarima(), CatBoost(), ExtraTrees(), Hybrid(), Prophet()]
        else:
            slow_models = [CatBoost(), ExtraTrees(), Hybrid(), Sarima(), Prophet()]
        with suppress(DeadlineExceeded):
            if boosters:
                self._try_tuned_booster(max(boosters, key=lambda member: member.weight))
            for model in slow_models:
                self._try_member(
                    EnsembleMember(model.name, model.title, model, slow_weight), self.tuning_cutoff
                )

    def _try_tuned_booster(self, booster: EnsembleMember) -> None:
        tuning_seconds = TUNING_BUDGET_SHARE * self._budget_seconds
        if 2 * booster.model.estimate_seconds(self._forecast_cache.panel) >= tuning_seconds:
            return
        member = EnsembleMember(
            f"tuned_{booster.id}", f"tuned {booster.title}", booster.model, booster.weight / 2
        )
        subtask = self._progress.create_subtask(0, TUNING_BUDGET_SHARE)
        try:
            tuning = tune_hyperparameters(
                self._forecast_cache, booster.model, tuning_seconds, "bayesian", subtask
            )
        except InputError:
            # The history is too short to tune on, which is not a failure of the model.
            return
        except Exception as error:
            self.failures.append(record_member_failure(member, self._forecast_cache.future_window, error))
            return
        can_be_scored = any(window.cutoff >= tuning.search_end_index for window in self._windows)
        if tuning.best_model == booster.model or not can_be_scored:
            return
        if self._try_member(replace(member, model=tuning.best_model), tuning.search_end_index):
            self.tuning_cutoff = tuning.search_end_index

    def _try_member(self, member: EnsembleMember, min_cutoff: int) -> bool:
        """Forecast the future and every window from ``min_cutoff`` on. Return whether the member was added."""
        forecast_cache = self._forecast_cache
        windows = [window for window in self._windows if window.cutoff >= min_cutoff]
        remaining_seconds = self._progress.deadline - time.monotonic()
        if forecast_cache.estimate_remaining_seconds(member.model, windows) > remaining_seconds:
            return False
        fraction = 1 - remaining_seconds / self._budget_seconds
        subtask = self._progress.create_subtask(fraction, fraction, f"Auto: trying {member.title}")
        for window in (*windows, forecast_cache.future_window):
            try:
                forecast_cache.get_forecast(member.model, window, subtask)
            except Exception as error:
                self.failures.append(record_member_failure(member, window, error))
                return False
        self.extra_members.append(member)
        return True
