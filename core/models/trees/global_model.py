"""The base class of models that train one learner on all series, and forecast recursively or directly."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np

from core.common.arrays import Floats, Ints
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.features.feature import Feature, FeatureRows
from core.features.feature_builder import FeatureBuilder
from core.features.lag_buffer import LagBuffer
from core.features.options import FeatureOptions
from core.models.base import Effects, FittedModel, Model, ModelFamily, Objective
from core.models.forecast import can_be_negative
from core.models.transform import TargetTransform, convert_effects_to_units, sum_by_effect_type
from core.models.trees.feature_selection import list_optional_families, run_forward_selection
from core.models.trees.learner import ConstantLearner, Learner
from core.models.trees.training_set import MAX_ORIGINS_PER_TARGET, TrainingSet, TrainingSetBuilder
from core.timeseries.panel import Panel

LEARNING_SECTION = "Learning"


@dataclass(frozen=True)
class GlobalModel(FeatureOptions, Model):
    family = ModelFamily.TREES
    # Whether absolute loss trains fast enough for ``loss="auto"`` to select it.
    has_fast_absolute_loss: ClassVar[bool] = True

    strategy: Annotated[
        Literal["recursive", "direct"],
        Param(
            "Strategy",
            "Recursive feeds each forecast into the next one's features. Direct forecasts every step from today.",
            search_space=("recursive", "direct"),
            section=LEARNING_SECTION,
        ),
    ] = "recursive"
    loss: Annotated[
        Literal["auto", "squared", "absolute", "tweedie"],
        Param(
            "Loss",
            "Squared aims for the mean, absolute for the median, and Tweedie suits many zeros. Auto "
            "follows the metric.",
            section=LEARNING_SECTION,
        ),
    ] = "auto"
    transform: Annotated[
        Literal["auto", "scaled", "log1p", "boxcox", "none"],
        Param(
            "Target transform",
            "Scaled divides by each series' recent level. Auto is log1p for RMSLE and scaled otherwise.",
            section=LEARNING_SECTION,
        ),
    ] = "auto"
    max_rows: Annotated[
        int,
        Param(
            "Training rows",
            "A larger history is sampled, favouring recent periods.",
            1000,
            20_000_000,
            section=LEARNING_SECTION,
        ),
    ] = 300_000

    @abstractmethod
    def train_learner(self, training_set: TrainingSet, loss: str, progress: Progress) -> Learner: ...

    def create_fast_variant(self) -> GlobalModel:
        """Return a cheaper configuration, for the many small fits of feature selection."""
        return self

    def count_training_rows(self, panel: Panel) -> int:
        origins_per_target = min(panel.horizon, MAX_ORIGINS_PER_TARGET) if self.strategy == "direct" else 1
        return min(self.max_rows, panel.values.size * origins_per_target)

    def estimate_overhead_seconds(self, panel: Panel) -> float:
        """Estimate the time spent outside the learner's training."""
        feature_seconds = 1.5e-6 * self.count_training_rows(panel)
        prediction_seconds = panel.horizon * (0.002 + 5e-6 * panel.series_count)
        selection_seconds = 12 if self.select_features else 0
        return 0.3 + feature_seconds + prediction_seconds + selection_seconds

    def fit(
        self, panel: Panel, objective: Objective, progress: Progress, allow_negative: bool = False
    ) -> GlobalFit:
        """Train the learner. ``allow_negative`` lets any series be forecast below zero, as residuals require."""
        loss = self._resolve_loss(panel, objective)
        transform = TargetTransform.build_from_data(self.transform, objective, panel.values)
        matrix_builder = TrainingSetBuilder(
            transform=transform,
            is_scaled=self.transform != "none" and transform.power is None,
            is_anchored=self.transform != "none" and loss != "tweedie",
            is_direct=self.history and self.strategy == "direct",
        )
        feature_builder = FeatureBuilder(panel, self)
        completed_fraction = 0.1
        training_set = matrix_builder.build_training_set(
            feature_builder,
            max_rows=self.max_rows,
            weight_by_scale=objective is not Objective.RELATIVE,
            progress=progress.create_subtask(0, completed_fraction),
        )
        if loss == "tweedie":
            np.maximum(training_set.target, 0, out=training_set.target)

        column_indices = list(range(len(training_set.columns)))
        if self.select_features and len(training_set):
            fast_variant = self.create_fast_variant()

            def train_fast_learner(subset: TrainingSet) -> Learner:
                return fast_variant._fit_learner(subset, loss, progress.create_silent_subtask())

            selection_progress = progress.create_subtask(completed_fraction, 0.7)
            column_indices = run_forward_selection(training_set, train_fast_learner, loss, selection_progress)
            training_set = training_set.select_columns(column_indices)
            completed_fraction = 0.7
        return GlobalFit(
            model=self,
            matrix_builder=matrix_builder,
            feature_builder=feature_builder,
            learner=self._fit_learner(training_set, loss, progress.create_subtask(completed_fraction, 1)),
            column_indices=column_indices,
            columns=training_set.columns,
            allow_negative=allow_negative,
        )

    def _resolve_loss(self, panel: Panel, objective: Objective) -> str:
        """Resolve "auto" from ``objective``, and replace Tweedie if over 10% of series can be negative."""
        if self.loss == "auto":
            return "absolute" if objective.targets_median and self.has_fast_absolute_loss else "squared"
        if self.loss == "tweedie" and can_be_negative(panel.values).mean() > 0.1:
            return "squared"
        return self.loss

    def _fit_learner(self, training_set: TrainingSet, loss: str, progress: Progress) -> Learner:
        """Call ``train_learner``, or return a constant if ``training_set`` is empty or has no variation."""
        if not len(training_set):
            return ConstantLearner(0)
        has_varying_input = any(
            np.fmax.reduce(column) > np.fmin.reduce(column) for column in training_set.inputs.T
        )
        if not has_varying_input or np.ptp(training_set.target) == 0:
            return ConstantLearner(float(training_set.target.mean()))
        return self.train_learner(training_set, loss, progress)


class GlobalFit(FittedModel):
    """A trained learner. ``column_indices`` locates its ``columns`` in the full feature matrix."""

    def __init__(
        self,
        model: GlobalModel,
        matrix_builder: TrainingSetBuilder,
        feature_builder: FeatureBuilder,
        learner: Learner,
        column_indices: list[int],
        columns: list[Feature],
        allow_negative: bool,
    ) -> None:
        self._model = model
        self._matrix_builder = matrix_builder
        self._feature_builder = feature_builder
        self._learner = learner
        self._column_indices = column_indices
        self._columns = columns
        self._is_recursive = model.history and not matrix_builder.is_direct
        # The forecast of the fitted panel, from which ``compute_effects`` rebuilds recursive lags.
        self._transformed_forecast: Floats | None = None
        signed_mask = can_be_negative(feature_builder.panel.values) | allow_negative
        unbounded_mask = signed_mask & (matrix_builder.transform.power is None)
        self._lower_bounds = np.where(unbounded_mask, -np.inf, 0)[:, None]

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        is_fitted_panel = panel is self._feature_builder.panel
        feature_builder = self._feature_builder if is_fitted_panel else FeatureBuilder(panel, self._model)
        forecast = np.empty((panel.series_count, panel.horizon), np.float32)
        for batch, lag_buffer in self._matrix_builder.iter_batches(feature_builder):
            series_count = batch.stop - batch.start
            # A recursive step depends on the previous one. Otherwise, one call can predict several steps.
            steps_per_call = 1 if self._is_recursive else max(1, self._learner.batch_size // series_count)
            for first_step in range(0, panel.horizon, steps_per_call):
                steps = np.arange(first_step, min(first_step + steps_per_call, panel.horizon))
                forecast[batch, steps] = self._predict_steps(feature_builder, lag_buffer, batch, steps)
                if self._is_recursive:
                    lag_buffer.append_period(forecast[batch, first_step])
                completed_series = batch.start + series_count * (steps[-1] + 1) / panel.horizon
                progress.report_fraction(completed_series / panel.series_count)
        if is_fitted_panel:
            self._transformed_forecast = forecast
        return self._matrix_builder.transform.apply_inverse(forecast)

    def _predict_steps(
        self, feature_builder: FeatureBuilder, lag_buffer: LagBuffer, batch: slice, steps: Ints
    ) -> Floats:
        """Return the series of ``batch`` × ``steps``, on the transformed scale, from the end of ``lag_buffer``."""
        series_count = batch.stop - batch.start
        series_indices = np.repeat(np.arange(series_count), len(steps))
        rows = FeatureRows(
            series_indices=series_indices,
            origins=np.full_like(series_indices, lag_buffer.period_count),
            target_periods=np.tile(feature_builder.panel.history_length + steps, series_count),
            series_offset=batch.start,
        )
        matrix = self._matrix_builder.build_matrix(feature_builder, lag_buffer, rows)
        values = matrix.centre + matrix.scale * self._learner.predict(self._select_columns(matrix.inputs))
        return np.maximum(values.reshape(series_count, -1), self._lower_bounds[batch])

    def compute_effects(self, series: int, step: int) -> Effects:
        transform = self._matrix_builder.transform
        lag_buffer = self._rebuild_lag_buffer(series, step)
        rows = FeatureRows(
            series_indices=np.array([0]),
            origins=np.array([lag_buffer.period_count]),
            target_periods=np.array([self._feature_builder.panel.history_length + step]),
            series_offset=series,
        )
        matrix = self._matrix_builder.build_matrix(self._feature_builder, lag_buffer, rows)
        inputs = self._select_columns(matrix.inputs)
        scale = float(matrix.scale[0])
        contributions = self._learner.compute_contributions(inputs)
        if contributions is None:
            return {EffectType.SIMILAR_PERIODS: scale * float(self._learner.predict(inputs)[0])}

        bias = float(contributions[-1])
        effects = sum_by_effect_type((column.effect_type for column in self._columns), contributions[:-1])
        if self._learner.has_log_link:
            return convert_effects_to_units(
                bias, effects, lambda log_prediction: transform.apply_inverse(scale * np.exp(log_prediction))
            )
        centre = float(matrix.centre[0])
        baseline = centre
        if self._matrix_builder.is_anchored:
            baseline = float(self._feature_builder.history_builder.compute_recent_mean(lag_buffer, rows)[0])
        # The anchor's deviation from the recent mean is reported as seasonal.
        effects[EffectType.SEASON] = effects.get(EffectType.SEASON, 0) + (centre - baseline) / scale
        return convert_effects_to_units(
            bias, effects, lambda prediction: transform.apply_inverse(baseline + scale * prediction)
        )

    def _rebuild_lag_buffer(self, series_index: int, step: int) -> LagBuffer:
        """Return the lag buffer of one series as it was when ``predict`` reached ``step``."""
        assert self._transformed_forecast is not None
        panel = self._feature_builder.panel
        history = self._matrix_builder.transform.apply_forward(panel.values[[series_index]])
        lag_buffer = LagBuffer(history, panel.horizon)
        if self._is_recursive:
            for previous_step in range(step):
                lag_buffer.append_period(self._transformed_forecast[[series_index], previous_step])
        return lag_buffer

    def compute_importance(self) -> dict[str, float]:
        importances = self._learner.compute_importance()
        if importances is None:
            return {}
        return dict(zip((column.name for column in self._columns), importances.tolist(), strict=True))

    def describe_fit(self) -> str:
        description = self._learner.description
        if self._model.select_features:
            family_names = ", ".join(list_optional_families(self._columns)) or "only the level"
            description += f" Forward selection kept: {family_names}."
        return description.strip()

    def _select_columns(self, inputs: Floats) -> Floats:
        """Return the columns of ``inputs`` that the learner was trained on, as a C-contiguous array."""
        if len(self._column_indices) != inputs.shape[1]:
            inputs = inputs[:, self._column_indices]
        return np.ascontiguousarray(inputs)
