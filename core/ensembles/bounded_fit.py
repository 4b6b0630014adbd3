"""Keeps a blend within the range that each series' own structure supports.

Members that are trained on all series dilute a trend, a peak or a covariate effect that few series have. Where a
series' own history determines its expected sales closely, the blend's total is moved toward theirs, and each period
is then moved to the nearest end of its range.
"""

from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Floats, divide_safely
from core.common.notices import format_count
from core.common.progress import Progress
from core.models.base import Effects, FittedModel
from core.models.forecast import Forecast, ForecastSource, clip_forecast
from core.models.structural.bounds import StructuralBounds, compute_structural_bounds
from core.models.transform import convert_effects_to_units
from core.preprocessing.corrections import Corrections, preprocess_history
from core.timeseries.panel import Panel

MIN_REPORTED_CHANGE = 0.02


def bound_forecast(blend: Forecast, panel: Panel, corrections: Corrections, progress: Progress) -> Forecast:
    """``panel`` is the history at the blend's cutoff."""
    bounds = panel.memoize_result(
        (StructuralBounds, corrections),
        lambda: compute_structural_bounds(preprocess_history(panel, corrections).panel, progress),
    )
    if bounds is None:
        return blend
    level_factors = np.ones((panel.series_count, 1), np.float32)
    level_factors[bounds.series_indices] = bounds.compute_level_factors(blend.values[bounds.series_indices])
    level_factors[blend.sources != ForecastSource.MODEL] = 1
    values = clip_forecast(_apply_bounds(blend.values * level_factors, blend, bounds), panel)
    return replace(blend, values=values, fitted_model=BoundedFit(blend, bounds, level_factors, values))


@dataclass(frozen=True, eq=False)
class BoundedFit(FittedModel):
    blend: Forecast
    bounds: StructuralBounds
    # Series × 1.
    level_factors: Floats
    values: Floats

    @property
    def blend_fit(self) -> FittedModel:
        assert self.blend.fitted_model
        return self.blend.fitted_model

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        """The adjustment is carried over, since an unseen covariate value widens the bounds and would undo it."""
        blend_values = self.blend.predict_with_covariates(panel, progress)
        adjusted_values = blend_values * divide_safely(self.values, self.blend.values, 1)
        values = np.where(blend_values == self.blend.values, self.values, adjusted_values)
        bounds = compute_structural_bounds(panel, progress)
        return _apply_bounds(values, self.blend, bounds) if bounds else values

    def compute_effects(self, series: int, step: int) -> Effects:
        """A value that the bounds have moved is explained by the structural model."""
        value = float(self.values[series, step])
        factor = self.level_factors[series, 0]
        if value == self.blend.values[series, step] * factor:
            blend_effects = self.blend.compute_effects(series, step)
            return {effect_type: float(factor) * effect for effect_type, effect in blend_effects.items()}
        row = int(np.searchsorted(self.bounds.series_indices, series))
        log_effects = {
            effect_type: float(effects[row, step]) for effect_type, effects in self.bounds.effects.items()
        }
        level = value / np.exp(sum(log_effects.values()))
        return convert_effects_to_units(0, log_effects, lambda log_multiplier: level * np.exp(log_multiplier))

    def compute_importance(self) -> dict[str, float]:
        return self.blend_fit.compute_importance()

    def get_member_weights(self) -> dict[str, float]:
        return self.blend_fit.get_member_weights()

    def get_series_weights(self) -> dict[str, Floats]:
        return self.blend_fit.get_series_weights()

    def describe_fit(self) -> str:
        series_count = int(
            (~np.isclose(self.values, self.blend.values, rtol=MIN_REPORTED_CHANGE)).any(axis=1).sum()
        )
        if not series_count:
            return self.blend_fit.describe_fit()
        series_text = format_count(series_count, "series", "series")
        return f"{self.blend_fit.describe_fit()} In {series_text}, a clear pattern overrules that blend."

    def summarize_fit(self) -> str:
        return self.describe_fit()


def _apply_bounds(values: Floats, blend: Forecast, bounds: StructuralBounds) -> Floats:
    """A series whose forecast is a fallback, such as a discontinued one, is left as it is."""
    is_modelled = blend.sources[bounds.series_indices] == ForecastSource.MODEL
    series_indices = bounds.series_indices[is_modelled]
    bounded = values.copy()
    bounded[series_indices] = np.clip(
        values[series_indices], bounds.lower[is_modelled], bounds.upper[is_modelled]
    )
    return bounded
