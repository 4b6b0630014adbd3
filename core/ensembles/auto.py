"""Selects a portfolio of models for the data, and blends their forecasts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from core.common.arrays import Floats
from core.common.parameters import Param
from core.common.progress import Progress
from core.ensembles.blend import BlendedFit, blend_quantiles
from core.ensembles.bounded_fit import bound_forecast
from core.ensembles.evidence import learn_member_weights
from core.ensembles.members import AllMembersFailedError, EnsembleMember, backtest_members
from core.ensembles.portfolios import Effort, Portfolio, build_candidate_portfolio, select_portfolio
from core.ensembles.thorough import ExtraMemberSearch
from core.evaluation.forecast_cache import EnsembleModel, ForecastCache, MemberSearchResult
from core.evaluation.windows import Window
from core.models.base import Model, ModelFamily, Objective
from core.models.forecast import Forecast, ForecastSource
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class Auto(EnsembleModel):
    name = "auto"
    title = "Auto"
    summary = (
        "Looks at the data, runs the models that suit it, and combines them with weights learnt on backtests."
    )
    family = ModelFamily.ENSEMBLE
    default_reconciliation = "auto"
    has_provisional_forecasts = True

    effort: Annotated[
        Effort,
        Param(
            "Effort", "Quick runs only light models. Thorough tunes and adds slow ones, within the budget."
        ),
    ] = "standard"
    budget: Annotated[
        int, Param("Budget, in seconds", "How much longer than standard a thorough run may take.", 1, 86_400)
    ] = 300
    # The members that ``search_members`` has added to the portfolio.
    extra_members: tuple[EnsembleMember, ...] = ()

    @property
    def standalone_fold_count(self) -> int:
        return {"quick": 1, "standard": 2, "thorough": 3}[self.effort]

    @property
    def totals_model(self) -> Auto:
        """The extra members are left out, because the budget covers their time on the series only."""
        return replace(self, extra_members=())

    @property
    def search_budget_seconds(self) -> int:
        return self.budget if self.effort == "thorough" else 0

    def build_portfolio(self, panel: Panel, objective: Objective) -> Portfolio:
        return select_portfolio(panel, objective, self.effort).add_members(self.extra_members)

    def get_member_models(self, panel: Panel, objective: Objective) -> tuple[Model, ...]:
        return tuple(member.model for member in self.build_portfolio(panel, objective).members)

    def combine_forecasts(
        self,
        forecast_cache: ForecastCache,
        window: Window,
        training_windows: tuple[Window, ...],
        progress: Progress,
    ) -> Forecast:
        portfolio = self.build_portfolio(forecast_cache.get_split(window).panel, forecast_cache.objective)
        return self._blend_portfolio(portfolio, forecast_cache, window, training_windows, progress)

    def iter_provisional_forecasts(
        self, forecast_cache: ForecastCache, progress: Progress
    ) -> Iterator[Forecast]:
        """Each forecast has one more member than the last, and uses the prior weights."""
        portfolio = self._build_final_portfolio(forecast_cache)
        # A member that is backtested on a sample is slow, and its backtest may show that it is not worth fitting.
        members = [member for member in portfolio.members if member.model.backtest_sample_size is None]
        durations = [forecast_cache.estimate_remaining_seconds(member.model, ()) for member in members]
        finished_members: list[EnsembleMember] = []
        for member, subtask in zip(members, progress.iter_subtasks(durations), strict=True):
            partial_portfolio = portfolio.select_members([*finished_members, member])
            try:
                forecast = self._blend_portfolio(
                    partial_portfolio, forecast_cache, forecast_cache.future_window, (), subtask
                )
            except AllMembersFailedError:
                # The final forecast tries the member again, and reports its failure.
                continue
            if not forecast.member_failures:
                finished_members.append(member)
                yield forecast

    def search_members(
        self, forecast_cache: ForecastCache, windows: tuple[Window, ...], progress: Progress
    ) -> MemberSearchResult:
        search = ExtraMemberSearch(forecast_cache, windows, self.budget, progress)
        search.try_candidates(self._build_final_portfolio(forecast_cache).members)
        model = replace(self, extra_members=tuple(search.extra_members))
        return MemberSearchResult(model, search.tuning_cutoff, tuple(search.failures))

    def constrain_forecast(
        self, forecast: Forecast, forecast_cache: ForecastCache, window: Window, progress: Progress
    ) -> Forecast:
        return bound_forecast(
            forecast, forecast_cache.get_split(window).panel, forecast_cache.corrections, progress
        )

    def refit_forecast(
        self,
        forecast_cache: ForecastCache,
        member_weights: Mapping[str, float | Floats],
        windows: tuple[Window, ...],
        progress: Progress,
    ) -> Forecast:
        """The stored weights replace the backtest, so each member is fitted once."""
        panel = forecast_cache.get_split(forecast_cache.future_window).panel
        portfolio = build_candidate_portfolio(panel, forecast_cache.objective, self.effort)
        stored_weights = {
            member: np.broadcast_to(member_weights[member.id], panel.series_count)
            for member in portfolio.add_members(self.extra_members).members
            if member.id in member_weights
        }
        portfolio = replace(portfolio, prior_weights=stored_weights or portfolio.prior_weights)
        return self._blend_portfolio(portfolio, forecast_cache, forecast_cache.future_window, (), progress)

    def _build_final_portfolio(self, forecast_cache: ForecastCache) -> Portfolio:
        panel = forecast_cache.get_split(forecast_cache.future_window).panel
        return self.build_portfolio(panel, forecast_cache.objective)

    def _blend_portfolio(
        self,
        portfolio: Portfolio,
        forecast_cache: ForecastCache,
        window: Window,
        training_windows: tuple[Window, ...],
        progress: Progress,
    ) -> Forecast:
        backtest = backtest_members(forecast_cache, portfolio.members, window, training_windows, progress)
        learnt = learn_member_weights(portfolio, backtest, progress)
        collected = backtest.forecast_members(list(learnt.point_weights), progress)
        members = list(collected.forecasts)
        forecasts = list(collected.forecasts.values())
        # A member's fallback counts only for a series on which every member failed.
        weights = np.array(
            [
                np.where(forecast.sources == ForecastSource.FAILED, 1e-30, learnt.point_weights[member])
                for member, forecast in collected.forecasts.items()
            ]
        )
        fit = BlendedFit(forecasts, members, weights / weights.sum(axis=0), portfolio.selection_reason)
        quantiles = blend_quantiles(forecasts, [learnt.quantile_weights.get(member, 0) for member in members])
        blend = fit.build_forecast(collected.failures, quantiles)
        return self.constrain_forecast(blend, forecast_cache, window, progress)
