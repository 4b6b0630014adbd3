"""A linear model for trend and seasonality, followed by a global model trained on its residuals."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np

from core.common.arrays import Floats, compute_observed_mean, divide_safely
from core.common.parameters import Param, get_parameters
from core.common.progress import Progress
from core.models.base import Effects, FittedModel, Objective
from core.models.regression.linear import Linear
from core.models.regression.regression_fit import RegressionFit
from core.models.transform import TargetTransform, convert_effects_to_units, sum_by_effect_type
from core.models.trees.catboost import CatBoost
from core.models.trees.extra_trees import ExtraTrees
from core.models.trees.global_model import GlobalFit, GlobalModel
from core.models.trees.lightgbm import LightGBM
from core.models.trees.nearest_neighbours import Neighbours
from core.models.trees.random_forest import RandomForest
from core.models.trees.xgboost import XGBoost
from core.timeseries.panel import Panel

SECOND_STAGE_SECTION = "Second stage"
TREE_MODELS = {
    model_class.name: model_class for model_class in (XGBoost, LightGBM, CatBoost, RandomForest, ExtraTrees)
}


@dataclass(frozen=True)
class Hybrid(Linear):
    name = "hybrid"
    title = "Hybrid"
    summary = (
        "The linear model, and then a second model that learns its errors from the calendar and categories."
    )

    learner: Annotated[
        Literal["xgboost", "lightgbm", "catboost", "random_forest", "extra_trees", "neighbours"],
        Param("Learner", "What is fitted to the linear model's errors.", section=SECOND_STAGE_SECTION),
    ] = "xgboost"
    trees: Annotated[
        int, Param("Trees", "For the tree learners.", 1, 5000, (30, 300), section=SECOND_STAGE_SECTION)
    ] = 100
    max_depth: Annotated[
        int, Param("Tree depth", "For the tree learners.", 1, 16, (3, 12), section=SECOND_STAGE_SECTION)
    ] = 6
    learning_rate: Annotated[
        float,
        Param("Learning rate", "For the boosters.", 0.001, 1, (0.02, 0.3), section=SECOND_STAGE_SECTION),
    ] = 0.08
    neighbours: Annotated[
        int,
        Param("Neighbours", "How many similar periods are averaged.", 1, 1000, section=SECOND_STAGE_SECTION),
    ] = 10

    def build_second_stage(self) -> GlobalModel:
        """Configure the residual model with every hyperparameter that it shares by name, except ``transform``."""
        model_class: Any = TREE_MODELS.get(self.learner, Neighbours)
        learner_names = {parameter.name for parameter in get_parameters(model_class)}
        hybrid_names = {parameter.name for parameter in get_parameters(Hybrid)}
        shared_names = (learner_names & hybrid_names) - {"transform"}
        shared_parameters = {name: getattr(self, name) for name in shared_names}
        return model_class(history=False, transform="scaled", **shared_parameters)

    def estimate_seconds(self, panel: Panel) -> float:
        return super().estimate_seconds(panel) + self.build_second_stage().estimate_seconds(panel)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        linear_fit = self.fit_regression(panel, objective, progress.create_subtask(0, 0.2))
        residuals = replace(panel, values=_compute_residuals(linear_fit, panel, progress))
        residual_objective = Objective.SQUARED if objective is Objective.LOG else objective
        residual_fit = self.build_second_stage().fit(
            residuals, residual_objective, progress.create_subtask(0.2, 1), allow_negative=True
        )
        return HybridFit(
            linear_fit=replace(linear_fit, transform=TargetTransform()),
            residual_fit=residual_fit,
            residuals=residuals,
            transform=linear_fit.transform,
        )


def _compute_residuals(linear_fit: RegressionFit, panel: Panel, progress: Progress) -> Floats:
    """Return the in-sample residuals of ``linear_fit``, series × periods, on the transformed scale."""
    base_values = linear_fit.base_values[:, :1].astype(np.float32)
    residuals = linear_fit.transform.apply_forward(panel.values) - base_values
    for block in linear_fit.design.iter_blocks():
        coefficients = linear_fit.get_block_coefficients(block)
        residuals[block.series_indices] -= block.apply_coefficients(coefficients, slice(panel.history_length))
        progress.check_cancelled()
    return residuals


@dataclass(frozen=True, eq=False)
class HybridFit(FittedModel):
    """Both stages predict on the transformed scale, and ``transform`` is inverted on their sum."""

    linear_fit: RegressionFit
    residual_fit: GlobalFit
    residuals: Panel
    transform: TargetTransform
    # After ``predict``, its one item is the transformed forecast of the fitted panel.
    cached_predictions: list[Floats] = field(default_factory=list)

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        is_fitted_panel = panel is self.linear_fit.design.panel
        residuals = self.residuals if is_fitted_panel else replace(panel, values=self.residuals.values)
        forecast = self.linear_fit.predict(panel, progress) + self.residual_fit.predict(residuals, progress)
        if is_fitted_panel:
            self.cached_predictions[:] = [forecast]
        return self.transform.apply_inverse(forecast)

    def compute_effects(self, series: int, step: int) -> Effects:
        linear_effects = self.linear_fit.compute_effects(series, step)
        residual_effects = self.residual_fit.compute_effects(series, step)
        effects = sum_by_effect_type(
            [*linear_effects, *residual_effects], [*linear_effects.values(), *residual_effects.values()]
        )
        baseline = float(self.cached_predictions[0][series, step]) - sum(effects.values())
        return convert_effects_to_units(baseline, effects, self.transform.apply_inverse)

    def compute_importance(self) -> dict[str, float]:
        """Scale each stage's importances so that they sum to that stage's share of the variation."""
        unexplained_share = self.unexplained_share
        stages = (
            (self.linear_fit, "", 1 - unexplained_share),
            (self.residual_fit, ", second stage", unexplained_share),
        )
        scaled_importances = {}
        for stage_fit, suffix, stage_share in stages:
            importances = stage_fit.compute_importance()
            total_importance = sum(importances.values()) or 1
            for name, importance in importances.items():
                scaled_importances[f"{name}{suffix}"] = stage_share * importance / total_importance
        return scaled_importances

    @property
    def unexplained_share(self) -> float:
        """The variation left by the linear stage: ``sum(|residual|) / sum(|value - series mean|)``, at most 1."""
        values = self.transform.apply_forward(self.linear_fit.design.panel.values)
        residual_variation = np.nansum(np.abs(self.residuals.values))
        total_variation = np.nansum(np.abs(values - compute_observed_mean(values)[:, None]))
        return float(divide_safely(residual_variation, total_variation, 0).clip(0, 1))

    def describe_fit(self) -> str:
        return self.residual_fit.describe_fit()
