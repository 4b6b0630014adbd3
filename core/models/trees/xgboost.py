"""Gradient-boosted trees from XGBoost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np

from core.common.arrays import Floats
from core.common.interrupts import defer_interrupt
from core.common.parameters import Param
from core.models.trees.boosting import BoostingModel, IterationCallback, count_threads
from core.models.trees.learner import TWEEDIE_POWER, Learner, compute_loss
from core.models.trees.training_set import TrainingSet
from core.timeseries.panel import Panel

MAX_BINS = 64
BINNING_SAMPLE_ROWS = 30_000


@dataclass(frozen=True)
class XGBoost(BoostingModel):
    name = "xgboost"
    title = "XGBoost"
    summary = "Boosted trees that learn from all series, and from prices, promotions and holidays."

    min_child_weight: Annotated[
        float, Param("Smallest leaf", "Larger leaves give smoother forecasts.", 0, 10_000, (1, 300))
    ] = 5.0

    def estimate_seconds(self, panel: Panel) -> float:
        seconds_per_tree = 0.004 + 1e-7 * self.count_training_rows(panel)
        training_seconds = self.expected_tree_count * seconds_per_tree * self.max_depth / 7
        return self.estimate_overhead_seconds(panel) + training_seconds

    def train_booster(
        self,
        training_set: TrainingSet,
        validation_set: TrainingSet | None,
        loss: str,
        tree_count: int,
        should_stop: IterationCallback,
    ) -> Learner:
        import xgboost

        type_options = _build_feature_type_options(training_set.categorical_mask)
        create_binned_matrix = partial(xgboost.QuantileDMatrix, max_bin=MAX_BINS, **type_options)
        # ``QuantileDMatrix`` reads its input through ctypes callbacks, which discard a ``KeyboardInterrupt``.
        with defer_interrupt():
            # Bin edges are computed from a sample, because that computation cannot be cancelled.
            training_data = create_binned_matrix(
                training_set.inputs,
                training_set.target,
                weight=training_set.sample_weights,
                ref=create_binned_matrix(_sample_binning_rows(training_set)),
            )
        validation_data: xgboost.DMatrix = training_data
        if validation_set is not None:
            validation_data = xgboost.DMatrix(validation_set.inputs, **type_options)

        parameters = self._build_parameters(loss) | {"nthread": count_threads(len(training_set))}
        booster = xgboost.Booster(parameters, [training_data, validation_data])
        custom_objective = _create_smoothed_absolute_objective(training_set) if loss == "absolute" else None
        for iteration in range(tree_count):
            booster.update(training_data, iteration, custom_objective)
            validation_loss = None
            if validation_set is not None:
                validation_loss = compute_loss(loss, validation_set, booster.predict(validation_data))
            if should_stop(validation_loss):
                break
        return XGBoostLearner(booster.reset(), training_set.categorical_mask)

    def _build_parameters(self, loss: str) -> dict[str, Any]:
        parameters = {
            "eta": self.learning_rate,
            "max_depth": self.max_depth,
            "min_child_weight": self.min_child_weight,
            "subsample": self.subsample,
            "colsample_bytree": self.column_share,
            "max_bin": MAX_BINS,
        }
        if loss == "tweedie":
            return {**parameters, "objective": "reg:tweedie", "tweedie_variance_power": TWEEDIE_POWER}
        return {**parameters, "base_score": 0}


@dataclass
class XGBoostLearner(Learner):
    booster: Any
    categorical_mask: list[bool]

    def predict(self, inputs: Floats) -> Floats:
        return self.booster.inplace_predict(inputs)

    def compute_contributions(self, row: Floats) -> Floats:
        import xgboost

        matrix = xgboost.DMatrix(row, **_build_feature_type_options(self.categorical_mask))
        return self.booster.predict(matrix, pred_contribs=True)[0]

    def compute_importance(self) -> Floats:
        gains = self.booster.get_score(importance_type="total_gain")
        column_count = len(self.categorical_mask)
        return np.array([gains.get(f"f{column_index}", 0) for column_index in range(column_count)], float)


def _build_feature_type_options(categorical_mask: list[bool]) -> dict[str, Any]:
    """Return the ``DMatrix`` keyword arguments that mark each column as categorical or quantitative."""
    return {
        "feature_types": ["c" if is_categorical else "q" for is_categorical in categorical_mask],
        "enable_categorical": True,
    }


def _sample_binning_rows(training_set: TrainingSet) -> Floats:
    """Return evenly spaced input rows, plus the rows with each column's highest category, which bins need."""
    stride = 1 + len(training_set) // BINNING_SAMPLE_ROWS
    spaced_rows = np.arange(0, len(training_set), stride)
    max_category_rows = np.nan_to_num(training_set.inputs[:, training_set.categorical_mask]).argmax(axis=0)
    return training_set.inputs[np.union1d(spaced_rows, max_category_rows)]


def _create_smoothed_absolute_objective(
    training_set: TrainingSet,
) -> Callable[[Floats, Any], tuple[Floats, Floats]]:
    """Approximate absolute error by squared error with weights ``1 / max(|error|, min_error)``.

    XGBoost's built-in absolute error sorts every leaf, which takes three times as long.
    """
    magnitudes = np.abs(training_set.target)
    min_error = np.float32(0.15 * max(np.median(magnitudes), 0.1 * magnitudes.mean()))

    def compute_gradient_and_hessian(predictions: Floats, _: Any) -> tuple[Floats, Floats]:
        errors = predictions - training_set.target
        weights = training_set.sample_weights / np.maximum(np.abs(errors), min_error)
        weights /= weights.mean()
        return weights * errors, weights

    return compute_gradient_and_hessian
