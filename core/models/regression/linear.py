"""A penalised linear regression for each series, solved in blocks of series."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from core.common.arrays import Floats, compute_observed_mean
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.features.design_matrix import DesignMatrix, DesignTerm, FourierOptions
from core.models.base import FittedModel, Model, ModelFamily, Objective
from core.models.regression.least_squares import solve_elastic_net
from core.models.regression.regression_fit import RegressionFit
from core.models.transform import TargetTransform
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class Linear(FourierOptions, Model):
    name = "linear"
    title = "Linear"
    summary = "A regression for each series on a trend, seasonal waves, holidays and drivers."
    family = ModelFamily.REGRESSION

    penalty: Annotated[
        Literal["ridge", "ordinary", "lasso", "elastic_net"],
        Param(
            "Penalty",
            "Ridge shrinks weak effects, lasso drops them, and elastic net does some of both.",
            search_space=("ridge", "lasso", "elastic_net"),
        ),
    ] = "ridge"
    strength: Annotated[
        float,
        Param(
            "Penalty strength",
            "About how many periods of evidence an effect must outweigh.",
            minimum=0,
            maximum=10_000,
            search_space=(0.05, 50),
        ),
    ] = 1.0
    l1_ratio: Annotated[
        float, Param("Lasso share", "For elastic net: 0 is ridge and 1 is lasso.", minimum=0, maximum=1)
    ] = 0.5
    trend: Annotated[bool, Param("Trend", "A straight line through time.", search_space=(True, False))] = True
    transform: Annotated[
        Literal["auto", "none", "log1p", "boxcox"],
        Param(
            "Target transform",
            "With log1p, effects multiply. Auto is log1p for RMSLE and none otherwise.",
            search_space=("none", "log1p"),
        ),
    ] = "auto"

    def estimate_seconds(self, panel: Panel) -> float:
        column_count = 30 + 3 * min(len(panel.events), 40) + len(panel.covariates)
        solver_factor = 4 if self.penalty in ("lasso", "elastic_net") else 1
        return 0.05 + 4e-9 * column_count * panel.values.size * solver_factor

    def build_design(self, panel: Panel) -> DesignMatrix:
        trend_terms = []
        if self.trend:
            periods_since_cutoff = panel.period_numbers - panel.period_numbers[panel.history_length - 1]
            years_since_cutoff = periods_since_cutoff * panel.period.duration_days / 365.25
            trend_terms.append(DesignTerm("trend", EffectType.LEVEL, years_since_cutoff))
        return DesignMatrix(panel, self, trend_terms + self.build_fourier_terms(panel))

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        return self.fit_regression(panel, objective, progress)

    def fit_regression(self, panel: Panel, objective: Objective, progress: Progress) -> RegressionFit:
        transform = TargetTransform.build_from_data(self.transform, objective, panel.values)
        lasso_share = {"lasso": 1, "elastic_net": self.l1_ratio}.get(self.penalty, 0)
        strength = 0 if self.penalty == "ordinary" else self.strength
        design = self.build_design(panel)
        coefficients: dict[int, Floats] = {}
        base_values = np.empty((panel.series_count, panel.horizon))
        for block in design.iter_blocks():
            values = transform.apply_forward(panel.values[block.series_indices]).astype(float)
            # Each series is divided by its standard deviation, so that one strength suits series of any scale.
            variances = compute_observed_mean((values - compute_observed_mean(values)[:, None]) ** 2)
            scales = np.sqrt(variances)[:, None]
            scales = np.where(scales > 0, scales, 1)
            intercepts, block_coefficients = solve_elastic_net(
                block,
                values / scales,
                ridge_penalty=strength * (1 - lasso_share),
                lasso_penalty=strength * lasso_share,
                progress=progress,
            )
            base_values[block.series_indices] = intercepts[:, None] * scales
            coefficients.update(zip(block.series_indices.tolist(), block_coefficients * scales, strict=True))
            progress.report_fraction(len(coefficients) / panel.series_count)
        return RegressionFit(
            design_factory=self.build_design,
            design=design,
            base_values=base_values,
            coefficients=coefficients,
            transform=transform,
        )
