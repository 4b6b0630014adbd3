"""The fit of a model whose forecast is a base value plus a linear combination of design matrix columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.features.design_matrix import DesignBlock, DesignMatrix
from core.models.base import Effects, FittedModel
from core.models.transform import TargetTransform, convert_effects_to_units, sum_by_effect_type
from core.timeseries.panel import Panel

MAX_IMPORTANCE_SERIES = 60


@dataclass(frozen=True, eq=False)
class RegressionFit(FittedModel):
    design_factory: Callable[[Panel], DesignMatrix]
    design: DesignMatrix
    # Series × horizon: the component of the transformed forecast that no column explains.
    base_values: Floats
    # The coefficient of each column, by series index.
    coefficients: dict[int, Floats]
    transform: TargetTransform = TargetTransform()  # noqa: RUF009
    # Whether the transformed forecast is base × (1 + Xb), instead of base + Xb.
    is_multiplicative: bool = False
    # Series × horizon: the seasonal component of ``base_values``.
    seasonal_component: Floats | None = None
    description: str = ""

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        design = self.design if panel is self.design.panel else self.design_factory(panel)
        future_periods = slice(panel.history_length, None)
        linear_predictor = np.empty_like(self.base_values)
        for block in design.iter_blocks():
            linear_predictor[block.series_indices] = block.apply_coefficients(
                self.get_block_coefficients(block), future_periods
            )
            progress.check_cancelled()
        if self.is_multiplicative:
            return self.transform.apply_inverse(self.base_values * (1 + linear_predictor))
        return self.transform.apply_inverse(self.base_values + linear_predictor)

    def get_block_coefficients(self, block: DesignBlock) -> Floats:
        """Return the coefficients of the series in ``block``, as series × columns."""
        return np.array([self.coefficients[series_index] for series_index in block.series_indices.tolist()])

    def compute_effects(self, series: int, step: int) -> Effects:
        block = self.design.build_series_block(series)
        base_value = float(self.base_values[series, step])
        design_row = block.build_matrix(0)[self.design.panel.history_length + step]
        contributions = design_row * self.coefficients[series]
        if self.is_multiplicative:
            contributions = contributions * base_value
        effects = sum_by_effect_type((effect_type for _, effect_type in block.terms), contributions)
        if self.seasonal_component is not None:
            seasonal_value = float(self.seasonal_component[series, step])
            effects[EffectType.SEASON] = effects.get(EffectType.SEASON, 0) + seasonal_value
            base_value -= seasonal_value
        return convert_effects_to_units(base_value, effects, self.transform.apply_inverse)

    def compute_importance(self) -> dict[str, float]:
        """Return the standard deviation of each term's past contribution, summed over a sample of series."""
        panel = self.design.panel
        importances: dict[str, float] = {}
        stride = 1 + panel.series_count // MAX_IMPORTANCE_SERIES
        for series_index in range(0, panel.series_count, stride):
            block = self.design.build_series_block(series_index)
            history_matrix = block.build_matrix(0)[: panel.history_length]
            contributions = np.nan_to_num(history_matrix * self.coefficients[series_index])
            term_names = np.array([name for name, _ in block.terms])
            for name in dict.fromkeys(term_names.tolist()):
                term_contributions = contributions[:, term_names == name].sum(axis=1)
                importances[name] = importances.get(name, 0) + float(term_contributions.std())
        return importances

    def describe_fit(self) -> str:
        return self.description
