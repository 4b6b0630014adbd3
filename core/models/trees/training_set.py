"""The training data of a global model: sampled rows, with sales normalised by each series' level."""

import math
import operator
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from core.common.arrays import Bools, Floats, Ints, iter_row_blocks
from core.common.progress import Progress
from core.common.threads import map_in_threads
from core.features.covariates import EffectType
from core.features.feature import Feature, FeatureRows, FeatureUnit
from core.features.feature_builder import FeatureBuilder
from core.features.lag_buffer import LagBuffer
from core.models.transform import TargetTransform
from core.timeseries.panel import Panel

# Series are processed in batches of about this many values, to bound memory.
BATCH_CELLS = 8_000_000
# A row's sampling probability halves with this much age. The longer of the two durations applies.
HALF_LIFE_DAYS = 365
HALF_LIFE_PERIODS = 52
# The direct strategy draws at most this many forecast origins for each target period.
MAX_ORIGINS_PER_TARGET = 8
CHUNK_ROWS = 48_000
MIN_VALIDATION_ROWS = 20
# The feature family that forward selection never drops.
REQUIRED_FAMILY = "always"


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows that a learner is trained on. ``inputs`` is rows × ``columns``."""

    inputs: Floats
    target: Floats
    sample_weights: Floats
    # The target period of each row.
    period_indices: Ints
    columns: list[Feature]

    def __len__(self) -> int:
        return len(self.target)

    @property
    def categorical_mask(self) -> list[bool]:
        return [column.unit is FeatureUnit.CATEGORY for column in self.columns]

    def select_rows(self, rows: Ints | Bools) -> TrainingSet:
        return replace(
            self,
            inputs=self.inputs[rows],
            target=self.target[rows],
            sample_weights=self.sample_weights[rows],
            period_indices=self.period_indices[rows],
        )

    def select_columns(self, column_indices: list[int]) -> TrainingSet:
        columns = [self.columns[column_index] for column_index in column_indices]
        return replace(self, inputs=self.inputs[:, column_indices], columns=columns)

    def split_by_time(self, max_training_rows: int) -> tuple[TrainingSet, TrainingSet] | None:
        """Sample rows, and split them into about ``max_training_rows`` for training and a validation set.

        The validation set is the latest fifth of the sample. Returns None if it would have fewer than
        ``MIN_VALIDATION_ROWS`` rows.
        """
        sample_size = max_training_rows * 5 // 4
        row_indices = np.sort(np.random.default_rng(0).permutation(len(self))[:sample_size])
        sample = self.select_rows(row_indices)
        validation_mask = sample.period_indices > np.quantile(sample.period_indices, 0.8, method="lower")
        if validation_mask.sum() < MIN_VALIDATION_ROWS:
            return None
        return sample.select_rows(~validation_mask), sample.select_rows(validation_mask)


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Normalised inputs. A row's forecast, on the transformed scale, is ``centre + scale * prediction``."""

    inputs: Floats
    centre: Floats
    scale: Floats
    columns: list[Feature]


@dataclass(frozen=True)
class TrainingSetBuilder:
    """Builds the matrices for training and for prediction, with the same normalisation."""

    transform: TargetTransform
    # Whether sales are divided by the series' level.
    is_scaled: bool
    # Whether the anchor is subtracted from the target. A loss for counts needs uncentred sales.
    is_anchored: bool
    is_direct: bool

    def iter_batches(self, feature_builder: FeatureBuilder) -> Iterator[tuple[slice, LagBuffer]]:
        """Yield the slice of each batch of series, and a lag buffer of its transformed sales."""
        panel = feature_builder.panel
        for batch in _iter_batch_slices(panel):
            yield batch, LagBuffer(self.transform.apply_forward(panel.values[batch]), panel.horizon)

    def build_matrix(
        self, feature_builder: FeatureBuilder, lag_buffer: LagBuffer, rows: FeatureRows
    ) -> FeatureMatrix:
        history_builder = feature_builder.history_builder
        level = history_builder.compute_scale(lag_buffer, rows)
        centre = (
            history_builder.compute_anchor(lag_buffer, rows) if self.is_anchored else np.zeros_like(level)
        )
        scale = np.where(level > 0, level, np.float32(1)) if self.is_scaled else np.ones_like(level)
        features = [
            Feature("level", REQUIRED_FAMILY, EffectType.LEVEL, level),
            *feature_builder.iter_features(lag_buffer, rows),
        ]
        if self.is_direct:
            lead_times = rows.target_periods - rows.origins + 1.0
            features.append(Feature("steps ahead", REQUIRED_FAMILY, EffectType.LEVEL, lead_times))

        inputs = np.empty((len(level), len(features)), np.float32, order="F")
        for column_index, feature in enumerate(features):
            if feature.unit is FeatureUnit.SALES:
                inputs[:, column_index] = (feature.values - centre) / scale
            elif feature.unit is FeatureUnit.SPREAD:
                inputs[:, column_index] = feature.values / scale
            else:
                inputs[:, column_index] = feature.values
        columns = [replace(feature, values=np.zeros(0)) for feature in features]
        return FeatureMatrix(inputs=inputs, centre=centre, scale=scale, columns=columns)

    def build_training_set(
        self, feature_builder: FeatureBuilder, max_rows: int, weight_by_scale: bool, progress: Progress
    ) -> TrainingSet:
        """Sample up to about ``max_rows`` rows, and compute their inputs, targets and weights.

        With ``weight_by_scale``, a row's weight is proportional to its series' level, which keeps totals
        unbiased.
        """
        rows_by_batch = self._sample_rows(feature_builder, max_rows)
        period_indices = np.concatenate([rows.target_periods for rows in rows_by_batch])
        row_count = len(period_indices)
        target, weights = np.empty((2, row_count), np.float32)
        columns: list[Feature] = []
        inputs = np.empty((0, 0), np.float32)

        def fill_chunk(lag_buffer: LagBuffer, rows: FeatureRows, first_row: int) -> None:
            nonlocal columns, inputs
            # The copy shares the arrays, and has its own memo of window sums.
            matrix = self.build_matrix(feature_builder, copy(lag_buffer), rows)
            if not columns:
                columns = matrix.columns
                inputs = np.empty((row_count, len(columns)), np.float32, order="F")
            output_rows = slice(first_row, first_row + len(rows.series_indices))
            inputs[output_rows] = matrix.inputs
            weights[output_rows] = matrix.scale if weight_by_scale else 1
            actuals = lag_buffer.get_values(rows.series_indices, rows.target_periods)
            target[output_rows] = (actuals - matrix.centre) / matrix.scale

        batch_start = 0
        for batch_rows, (_, lag_buffer) in zip(
            rows_by_batch, self.iter_batches(feature_builder), strict=True
        ):
            first_task, *other_tasks = (
                partial(fill_chunk, lag_buffer, rows, batch_start + index * CHUNK_ROWS)
                for index, rows in enumerate(_iter_chunks(batch_rows))
            )
            # The first chunk computes the buffer's statistics, which the threads then only read.
            first_task()
            batch_stop = batch_start + len(batch_rows.origins)
            subtask = progress.create_subtask(batch_start / max(1, row_count), batch_stop / max(1, row_count))
            map_in_threads(operator.call, other_tasks, subtask)
            batch_start = batch_stop
        weights /= weights.mean() if row_count else 1
        return TrainingSet(inputs, target, weights, period_indices, columns)

    def _sample_rows(self, feature_builder: FeatureBuilder, max_rows: int) -> list[FeatureRows]:
        """Draw the (series, origin, target period) rows of each batch, favouring recent target periods."""
        panel = feature_builder.panel
        first_origins = _find_first_origins(panel, feature_builder.history_builder.first_origin)
        usable_mask = ~np.isnan(panel.values) & (np.arange(panel.history_length) >= first_origins[:, None])
        origins_per_target = 1
        if self.is_direct:
            usable_count = max(1, int(usable_mask.sum()))
            origins_per_target = min(
                panel.horizon, MAX_ORIGINS_PER_TARGET, math.ceil(max_rows / usable_count)
            )
        probabilities = _compute_sampling_probabilities(
            row_counts=usable_mask.sum(axis=0),
            weights=compute_recency_weights(panel),
            sample_size=max_rows // origins_per_target,
        )

        rng = np.random.default_rng(0)
        rows_by_batch = []
        for batch in _iter_batch_slices(panel):
            batch_mask = usable_mask[batch]
            if (probabilities < 1).any():
                batch_mask = batch_mask & (rng.random(batch_mask.shape, np.float32) < probabilities)
            series_indices, target_periods = np.nonzero(batch_mask)
            origins = target_periods
            if self.is_direct:
                series_indices = np.repeat(series_indices, origins_per_target)
                target_periods = np.repeat(target_periods, origins_per_target)
                origin_counts = np.minimum(
                    target_periods - first_origins[batch][series_indices] + 1, panel.horizon
                )
                origins = target_periods - rng.integers(0, origin_counts)
            rows_by_batch.append(
                FeatureRows(series_indices, origins, target_periods, series_offset=batch.start)
            )
        return rows_by_batch


def _iter_batch_slices(panel: Panel) -> Iterator[slice]:
    return iter_row_blocks(panel.series_count, len(panel.period_numbers), BATCH_CELLS)


def _iter_chunks(rows: FeatureRows) -> Iterator[FeatureRows]:
    """Split ``rows`` into chunks of ``CHUNK_ROWS``. Empty ``rows`` give one chunk, which defines the columns."""
    for start in range(0, max(len(rows.series_indices), 1), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        yield replace(
            rows,
            series_indices=rows.series_indices[chunk],
            origins=rows.origins[chunk],
            target_periods=rows.target_periods[chunk],
        )


def _find_first_origins(panel: Panel, min_origin: int) -> Ints:
    """Return each series' earliest usable forecast origin. ``min_origin`` is 0 without history features."""
    if not min_origin:
        return np.zeros(panel.series_count, int)
    # History features are normalised by the series' level, so a row needs a sale before its origin.
    sales_mask = ~np.isnan(panel.values) & (panel.values != 0)
    first_origins = np.where(sales_mask.any(axis=1), sales_mask.argmax(axis=1) + 1, panel.history_length)
    return np.maximum(first_origins, min_origin)


def compute_recency_weights(panel: Panel) -> Floats:
    """Return ``0.5 ** (age / half_life)`` for each period of the history."""
    age_days = np.arange(panel.history_length)[::-1] * panel.period.duration_days
    half_life_days = max(HALF_LIFE_DAYS, HALF_LIFE_PERIODS * panel.period.duration_days)
    return 0.5 ** (age_days / half_life_days)


def _compute_sampling_probabilities(row_counts: Ints, weights: Floats, sample_size: int) -> Floats:
    """Return ``min(1, multiplier * weights)`` for each period, given its number of rows in ``row_counts``.

    The multiplier is interpolated so that the expected number of sampled rows is ``sample_size``.
    """
    if row_counts.sum() <= sample_size:
        return np.ones(len(row_counts))
    weights = np.maximum(weights, 1e-9)
    multipliers = np.geomspace(1e-6, 1e9, 400)
    expected_sizes = [row_counts @ np.minimum(1, multiplier * weights) for multiplier in multipliers]
    return np.minimum(1, np.interp(sample_size, expected_sizes, multipliers) * weights)
