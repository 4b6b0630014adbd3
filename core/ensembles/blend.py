"""A weighted average or median of finished forecasts, whose effects are derived from those of its members."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.common.arrays import Floats, divide_safely
from core.common.progress import Progress
from core.ensembles.importance import combine_importances
from core.ensembles.members import EnsembleMember
from core.models.base import Effects, FittedModel
from core.models.forecast import Forecast, ForecastSource, MemberFailure
from core.models.quantiles import PROBABILITIES, QuantileForecast
from core.models.transform import sum_by_effect_type
from core.timeseries.panel import Panel


@dataclass(frozen=True, eq=False)
class BlendedFit(FittedModel):
    member_forecasts: list[Forecast]
    members: list[EnsembleMember]
    # Members × series, or members × 1 if all series share them. None selects the median.
    weights: Floats | None
    # A sentence that explains why these members were selected.
    selection_reason: str = ""

    def build_forecast(
        self, member_failures: tuple[MemberFailure, ...] = (), quantiles: QuantileForecast | None = None
    ) -> Forecast:
        """A series has a fallback source only if it has one in every member that contributes to the blend."""
        member_sources = [
            forecast.sources
            for index, forecast in enumerate(self.member_forecasts)
            if self.weights is None or self.weights[index].any()
        ]
        sources = np.min(member_sources, axis=0)
        values = self._blend_values([forecast.values for forecast in self.member_forecasts])
        return Forecast(
            values=values,
            sources=sources,
            fitted_model=self,
            modelled_mask=np.ones(len(sources), bool),
            quantiles=quantiles,
            member_failures=member_failures,
        )

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        return self._blend_values(
            [forecast.predict_with_covariates(panel, progress) for forecast in self.member_forecasts]
        )

    def compute_effects(self, series: int, step: int) -> Effects:
        if self.weights is None:
            weights = _compute_median_weights(
                [forecast.values[series, step] for forecast in self.member_forecasts]
            )
        else:
            weights = self.weights[:, series % self.weights.shape[1]]
        effect_types = []
        weighted_effects = []
        for forecast, weight in zip(self.member_forecasts, weights, strict=True):
            if weight:
                for effect_type, effect in forecast.compute_effects(series, step).items():
                    effect_types.append(effect_type)
                    weighted_effects.append(weight * effect)
        return sum_by_effect_type(effect_types, weighted_effects)

    def get_member_weights(self) -> dict[str, float]:
        if self.weights is None:
            return {}
        member_ids = [member.id for member in self.members]
        return dict(zip(member_ids, self.mean_weights.tolist(), strict=True))

    def get_series_weights(self) -> dict[str, Floats]:
        if self.weights is None or self.weights.shape[1] == 1:
            return {}
        return {member.id: weights for member, weights in zip(self.members, self.weights, strict=True)}

    @cached_property
    def mean_weights(self) -> Floats:
        """Each member's weight, averaged over the series by their size. The members of a median count equally."""
        if self.weights is None:
            return np.full(len(self.members), 1 / len(self.members))
        sizes = (
            np.mean([abs(forecast.values).mean(axis=1) for forecast in self.member_forecasts], axis=0) + 1e-12
        )
        return (self.weights * sizes).sum(axis=1) / sizes.sum(dtype=float)

    @property
    def member_titles(self) -> list[str]:
        return [member.title for member in self.members]

    def compute_importance(self) -> dict[str, float]:
        return combine_importances(self.member_forecasts, self.mean_weights)

    def describe_fit(self) -> str:
        if self.weights is None:
            return f"The median of {', '.join(self.member_titles)}."
        titled_weights = zip(self.member_titles, self.mean_weights.tolist(), strict=True)
        sorted_weights = sorted(titled_weights, key=lambda item: -item[1])
        composition = ", ".join(
            f"{weight:.0%} {title}" for title, weight in sorted_weights if weight >= 0.005
        )
        qualifier = "On average over the series, it" if self.weights.shape[1] > 1 else "It"
        return f"{self.selection_reason} {qualifier} is made of {composition}.".strip()

    def summarize_fit(self) -> str:
        return self.describe_fit()

    def _blend_values(self, member_values: list[Floats]) -> Floats:
        if self.weights is None:
            return np.median(member_values, axis=0).astype(np.float32)
        return np.sum(self.weights[:, :, None] * member_values, axis=0).astype(np.float32)


def blend_quantiles(forecasts: list[Forecast], weights: list[float]) -> QuantileForecast | None:
    """Average the native quantiles of ``forecasts``, for each series over those that have them."""
    weighted_forecasts = [
        (item, weight) for item, weight in zip(forecasts, weights, strict=True) if item.quantiles
    ]
    if not weighted_forecasts:
        return None
    # The last row holds the centres.
    sums = np.zeros((len(PROBABILITIES) + 1, *forecasts[0].values.shape), np.float32)
    weight_sums = np.zeros((sums.shape[1], 1), np.float32)
    for forecast, weight in weighted_forecasts:
        assert forecast.quantiles
        has_quantiles = forecast.sources == ForecastSource.MODEL
        sums[:-1, has_quantiles] += weight * forecast.quantiles.values[:, has_quantiles]
        sums[-1, has_quantiles] += weight * forecast.values[has_quantiles]
        weight_sums[has_quantiles] += weight
    means = divide_safely(sums, weight_sums)
    return QuantileForecast(PROBABILITIES, means[:-1], means[-1])


def _compute_median_weights(values: list[float]) -> Floats:
    """Return the weights that give the median of ``values``: 1 on the middle one, or 0.5 on each of the two."""
    value_count = len(values)
    middle_indices = np.argsort(values)[[(value_count - 1) // 2, value_count // 2]]
    return np.bincount(middle_indices, minlength=value_count) / 2
