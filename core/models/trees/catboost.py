"""Gradient-boosted trees from CatBoost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from joblib import cpu_count

from core.common.arrays import Floats
from core.common.interrupts import defer_interrupt
from core.common.parameters import Param
from core.models.trees.boosting import BoostingModel, IterationCallback
from core.models.trees.learner import TWEEDIE_POWER, Learner
from core.models.trees.training_set import TrainingSet
from core.timeseries.panel import Panel

OBJECTIVE_BY_LOSS = {
    "squared": "RMSE",
    "absolute": "MAE",
    "tweedie": f"Tweedie:variance_power={TWEEDIE_POWER}",
}


@dataclass(frozen=True)
class CatBoost(BoostingModel):
    name = "catboost"
    title = "CatBoost"
    summary = "Boosted symmetric trees, which overfit less and need more of them."

    trees: Annotated[int, Param("Most trees", "More trees fit more detail and take longer.", 1, 10_000)] = 300
    l2: Annotated[
        float, Param("Leaf penalty", "A larger one gives smoother forecasts.", 0.01, 10_000, (1, 100))
    ] = 3.0

    def estimate_seconds(self, panel: Panel) -> float:
        seconds_per_tree = 0.003 + 1e-7 * self.count_training_rows(panel)
        return 1 + self.estimate_overhead_seconds(panel) + self.expected_tree_count * seconds_per_tree

    def train_booster(
        self,
        training_set: TrainingSet,
        validation_set: TrainingSet | None,
        loss: str,
        tree_count: int,
        should_stop: IterationCallback,
    ) -> Learner:
        import catboost

        def create_pool(subset: TrainingSet) -> catboost.Pool:
            # Categories are passed as numbers, because CatBoost's categorical encoding is several times slower.
            return catboost.Pool(subset.inputs, subset.target, weight=subset.sample_weights)

        bootstrap_parameters: dict[str, Any] = {"bootstrap_type": "No"}
        if self.subsample != 1:
            bootstrap_parameters = {"bootstrap_type": "Bernoulli", "subsample": self.subsample}
        regressor = catboost.CatBoostRegressor(
            loss_function=OBJECTIVE_BY_LOSS[loss],
            iterations=tree_count,
            learning_rate=self.learning_rate,
            depth=self.max_depth,
            l2_leaf_reg=self.l2,
            rsm=self.column_share,
            **bootstrap_parameters,
            border_count=127,
            thread_count=cpu_count(),
            allow_writing_files=False,
            use_best_model=False,
            verbose=False,
        )
        training_pool = create_pool(training_set)
        validation_pool = None if validation_set is None else create_pool(validation_set)
        with defer_interrupt() as is_interrupt_pending:
            callback = _CallbackAdapter(should_stop, is_interrupt_pending)
            regressor.fit(training_pool, eval_set=validation_pool, callbacks=[callback])
        if callback.error is not None:
            raise callback.error
        return CatBoostLearner(regressor)


@dataclass
class _CallbackAdapter:
    """Adapts ``should_stop`` to CatBoost's callback protocol.

    CatBoost converts any exception to ``CatBoostError``, which would count as a failed fit and not stop the run.
    The exception is therefore stored in ``error`` for the caller to raise again.
    """

    should_stop: IterationCallback
    is_interrupt_pending: Callable[[], bool]
    error: BaseException | None = None

    def after_iteration(self, info: Any) -> bool:
        """Return True to continue training. CatBoost calls this method by name."""
        losses_by_metric = info.metrics.get("validation", {})
        validation_losses = next(iter(losses_by_metric.values()), [None])
        try:
            return not (self.should_stop(validation_losses[-1]) or self.is_interrupt_pending())
        except BaseException as error:
            self.error = error
            return False


@dataclass
class CatBoostLearner(Learner):
    regressor: Any

    def predict(self, inputs: Floats) -> Floats:
        raw_scores = self.regressor.predict(inputs.copy(), prediction_type="RawFormulaVal")
        return np.exp(raw_scores) if self.has_log_link else raw_scores

    def compute_contributions(self, row: Floats) -> Floats:
        import catboost

        pool = catboost.Pool(row.copy())
        return self.regressor.get_feature_importance(pool, type="ShapValues", shap_mode="NoPreCalc")[0]

    def compute_importance(self) -> Floats:
        return np.nan_to_num(self.regressor.get_feature_importance())
