"""The pooled seasonal forecast, corrected by a booster trained on its residuals from many historical origins."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints, divide_safely, iter_row_blocks
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.features.feature import Feature, FeatureRows
from core.features.holidays import build_holiday_mask
from core.features.last_year import shift_by_one_year
from core.models.base import Effects, FittedModel, ModelFamily, Objective
from core.models.fallbacks import compute_recent_mean
from core.models.pooled.pooled_seasonal import PooledSeasonal, PooledSeasonalForecaster
from core.models.transform import sum_by_effect_type
from core.models.trees.learner import Learner
from core.models.trees.lightgbm import LightGBM
from core.models.trees.training_set import TrainingSet
from core.timeseries.panel import Panel

DECAY_YEARS = (0.02, 0.08, 0.4)
MIN_TRAINING_ROWS = 2000


@dataclass(frozen=True)
class PooledBoost(PooledSeasonal):
    name = "pooled_boost"
    title = "Pooled seasonal, boosted"
    summary = "Pooled seasonal, and then LightGBM on the errors that it has made before."
    peak_bytes_per_value = 55
    family = ModelFamily.TREES

    trees: Annotated[
        int, Param("Trees", "More trees fit more detail and take longer.", 1, 5000, (50, 400))
    ] = 120
    max_rows: Annotated[int, Param("Training rows", "Past forecasts to learn from.", 1000, 20_000_000)] = (
        200_000
    )

    def estimate_seconds(self, panel: Panel) -> float:
        row_count = min(self.max_rows, 4 * panel.values.size)
        return super().estimate_seconds(panel) + self.trees * 1.5e-7 * row_count

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        first_origin = panel.period.periods_per_year + 1
        sample_size = min(self.max_rows, 4 * panel.series_count * (panel.history_length - first_origin))
        if sample_size < MIN_TRAINING_ROWS:
            return super().fit(panel, objective, progress)
        forecaster = PooledSeasonalForecaster(self, panel, progress)
        feature_builder = ResidualFeatureBuilder(forecaster, panel, progress)
        rows = _sample_training_rows(feature_builder, first_origin, sample_size)
        training_set = _build_training_set(feature_builder, rows, objective)
        booster = LightGBM(trees=self.trees, early_stopping=0, max_depth=9, min_leaf=100, learning_rate=0.07)
        loss = "squared" if objective is Objective.SQUARED else "absolute"
        return BoostedFit(
            feature_builder=feature_builder,
            learner=booster.train_learner(training_set, loss, progress),
            columns=[(feature.name, feature.effect_type) for feature in training_set.columns],
        )


class ResidualFeatureBuilder:
    """Builds the booster's features for a base forecast. Sales features are divided by the series' level."""

    def __init__(self, forecaster: PooledSeasonalForecaster, panel: Panel, progress: Progress) -> None:
        self.forecaster = forecaster
        self.panel = panel
        self._prior_year_sales = shift_by_one_year(panel, panel.values, False)
        self._holiday_mask = build_holiday_mask(panel)
        codes_by_label = {name: pd.factorize(column)[0] for name, column in panel.labels.items()}
        self._codes_by_grouping = {
            name: codes for name, codes in codes_by_label.items() if 0 < codes.max() < panel.series_count / 3
        }
        self._group_changes = self._compute_group_changes(progress)

    def _compute_group_changes(self, progress: Progress) -> dict[tuple[str, float], Floats]:
        """Return the relative year-on-year change, groups × origins, by grouping name and decay in years."""

        def compute_filled_scale(series_indices: Ints, origins: Ints) -> Floats:
            return np.nan_to_num(self.compute_scale(series_indices, origins))

        group_scales = self._sum_by_group(compute_filled_scale, progress)
        changes_by_decay = {}
        for decay_years in DECAY_YEARS[1:]:
            compute_change = partial(self.forecaster.compute_yearly_change, decay_years=decay_years)
            changes_by_decay[decay_years] = self._sum_by_group(compute_change, progress)
        return {
            (name, decay_years): divide_safely(changes[name], group_scales[name])
            for name in self._codes_by_grouping
            for decay_years, changes in changes_by_decay.items()
        }

    def _sum_by_group(
        self, compute_values: Callable[[Ints, Ints], Floats], progress: Progress
    ) -> dict[str, Floats]:
        """Sum ``compute_values(series_indices, origins)`` into groups × origins, for each grouping."""
        origins = np.arange(self.panel.history_length + 1)
        series_indices = np.arange(self.panel.series_count)[:, None]
        values = np.empty((self.panel.series_count, len(origins)), np.float32)
        for block in iter_row_blocks(*values.shape):
            progress.check_cancelled()
            values[block] = compute_values(series_indices[block], origins)
        return {
            name: pd.DataFrame(values, copy=False).groupby(codes).sum().to_numpy()
            for name, codes in self._codes_by_grouping.items()
        }

    def compute_scale(self, series_indices: Ints, origins: Ints) -> Floats:
        """Return the mean absolute sales over the year before ``origins``."""
        window_length = self.forecaster.periods_per_year
        return self.forecaster.sales_buffer.compute_absolute_mean(series_indices, origins, window_length)

    def compute_base_forecast(self, rows: FeatureRows) -> Floats:
        return self.forecaster.compute_forecast(rows.series_indices, rows.origins, rows.target_periods)

    def iter_features(self, rows: FeatureRows) -> Iterator[Feature]:
        series_indices = rows.series_indices
        origins = rows.origins
        target_periods = rows.target_periods
        scale = self.compute_scale(series_indices, origins)

        def create_scaled_feature(name: str, effect_type: EffectType, values: Floats) -> Feature:
            return Feature(name, family=name, effect_type=effect_type, values=divide_safely(values, scale))

        yield Feature("level", "level", EffectType.LEVEL, scale)
        yield Feature("steps ahead", "steps", EffectType.LEVEL, target_periods - origins + 1.0)
        holiday_flags = self._holiday_mask[series_indices, target_periods].astype(float)
        yield Feature("holiday", "holiday", EffectType.HOLIDAY, holiday_flags)

        baseline = self.forecaster.seasonal_baseline
        target_baseline = baseline[series_indices, target_periods]
        yield create_scaled_feature("last year, pooled", EffectType.SEASON, target_baseline)
        unpooled_difference = self._prior_year_sales[series_indices, target_periods] - target_baseline
        yield create_scaled_feature("last year, as sold", EffectType.SEASON, unpooled_difference)
        for offset, direction in ((-1, "before"), (1, "after")):
            adjacent_periods = np.minimum(target_periods + offset, baseline.shape[1] - 1)
            difference = baseline[series_indices, adjacent_periods] - target_baseline
            yield create_scaled_feature(f"last year, the period {direction}", EffectType.SEASON, difference)

        recent_sales = self.forecaster.compute_recent_sales(series_indices, origins)
        yield create_scaled_feature("recent sales", EffectType.LEVEL, recent_sales)
        recent_deviation = recent_sales - self.compute_base_forecast(rows)
        yield create_scaled_feature("recent sales against the forecast", EffectType.LEVEL, recent_deviation)
        for decay_years in DECAY_YEARS:
            yield create_scaled_feature(
                f"change on last year, over {decay_years:g} years",
                EffectType.LEVEL,
                self.forecaster.compute_yearly_change(series_indices, origins, decay_years),
            )
        for (grouping_name, decay_years), group_changes in self._group_changes.items():
            group_indices = self._codes_by_grouping[grouping_name][series_indices]
            yield Feature(
                name=f"change in its {grouping_name}, over {decay_years:g} years",
                family=grouping_name,
                effect_type=EffectType.LEVEL,
                values=group_changes[group_indices, origins],
            )


@dataclass(frozen=True, eq=False)
class BoostedFit(FittedModel):
    """The forecast is ``base_forecast + scale * predicted_residual``."""

    feature_builder: ResidualFeatureBuilder
    learner: Learner
    # The name and effect type of each feature.
    columns: list[tuple[str, EffectType]]

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        forecast = np.empty((panel.series_count, panel.horizon), np.float32)
        series_indices = np.arange(panel.series_count)
        for step in range(panel.horizon):
            rows = self._build_forecast_rows(series_indices, step)
            residuals = self.learner.predict(_stack_features(self.feature_builder.iter_features(rows)))
            scale = np.nan_to_num(self.feature_builder.compute_scale(series_indices, rows.origins))
            forecast[:, step] = self.feature_builder.compute_base_forecast(rows) + residuals * scale
            progress.report_fraction(step / panel.horizon)
        return forecast

    def compute_effects(self, series: int, step: int) -> Effects:
        panel = self.feature_builder.panel
        rows = self._build_forecast_rows(np.array([series]), step)
        inputs = _stack_features(self.feature_builder.iter_features(rows))
        contributions = self.learner.compute_contributions(inputs)
        assert contributions is not None
        scale = np.nan_to_num(self.feature_builder.compute_scale(rows.series_indices, rows.origins))
        effect_types = [effect_type for _, effect_type in self.columns]
        effects = sum_by_effect_type(effect_types, contributions[:-1] * scale)
        base_forecast = self.feature_builder.compute_base_forecast(rows)[0]
        recent_mean = compute_recent_mean(panel.values[[series]], panel.period.periods_per_year)[0]
        effects[EffectType.SEASON] += float(base_forecast - recent_mean)
        del effects[EffectType.LEVEL]
        return effects

    def compute_importance(self) -> dict[str, float]:
        gains = self.learner.compute_importance()
        assert gains is not None
        return {name: float(gain) for (name, _), gain in zip(self.columns, gains, strict=True)}

    def describe_fit(self) -> str:
        return self.feature_builder.forecaster.description

    def _build_forecast_rows(self, series_indices: Ints, step: int) -> FeatureRows:
        origins = np.full_like(series_indices, self.feature_builder.panel.history_length)
        return FeatureRows(series_indices, origins, origins + step)


def _sample_training_rows(
    feature_builder: ResidualFeatureBuilder, first_origin: int, sample_size: int
) -> FeatureRows:
    """Draw ``sample_size`` historical forecasts, and keep those with an observed target and a positive scale."""
    panel = feature_builder.panel
    rng = np.random.default_rng(0)
    series_indices = rng.integers(0, panel.series_count, sample_size)
    # Steps are drawn before origins so that they are uniform, although short steps have more valid origins.
    steps = rng.integers(0, min(panel.horizon, panel.history_length - first_origin), sample_size)
    origins = rng.integers(first_origin, panel.history_length - steps)
    target_periods = origins + steps
    observed_mask = ~np.isnan(panel.values[series_indices, target_periods])
    usable_mask = observed_mask & (feature_builder.compute_scale(series_indices, origins) > 0)
    return FeatureRows(series_indices[usable_mask], origins[usable_mask], target_periods[usable_mask])


def _build_training_set(
    feature_builder: ResidualFeatureBuilder, rows: FeatureRows, objective: Objective
) -> TrainingSet:
    """Build a training set whose target is ``(actual - base_forecast) / scale``."""
    scale = feature_builder.compute_scale(rows.series_indices, rows.origins)
    actuals = feature_builder.panel.values[rows.series_indices, rows.target_periods]
    residuals = (actuals - feature_builder.compute_base_forecast(rows)) / scale
    weights = np.ones_like(scale) if objective is Objective.RELATIVE else scale / scale.mean()
    features = list(feature_builder.iter_features(rows))
    return TrainingSet(
        inputs=_stack_features(features),
        target=residuals,
        sample_weights=weights,
        period_indices=rows.target_periods,
        columns=features,
    )


def _stack_features(features: Iterable[Feature]) -> Floats:
    return np.stack([feature.values for feature in features], axis=1, dtype=np.float32)
