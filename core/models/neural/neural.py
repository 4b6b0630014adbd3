"""Trains one network on forecasts from many past origins of all series."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from core.common.arrays import Floats, Ints, divide_safely, has_sales
from core.common.parameters import Param
from core.common.progress import Progress
from core.models.neural.input_builder import InputBuilder
from core.models.neural.network import BATCH_SIZE, Network, train_network
from core.models.pooled.adjusted_model import AdjustedModel, Distribution, DistributionPredictor
from core.models.quantiles import PROBABILITIES
from core.models.trees.training_set import MAX_ORIGINS_PER_TARGET, compute_recency_weights
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel

# Older periods are dropped to stay within MAX_CELLS, down to MIN_PERIODS.
MAX_CELLS = 4_000_000
MIN_PERIODS = 200
MAX_PERIODS = 1500
MIN_ORIGIN = 3
MIN_STEPS = 100
MAX_STANDARD_TARGET = 30
# A row's weight is its series' scale to this power, so that large series count more but not alone.
SCALE_WEIGHT_EXPONENT = 0.75
BASE_DROPOUT_RATE = 0.1
MAX_DROPOUT_RATE = 0.9
# With this many periods of history, an input that all series share is dropped from half of the rows.
SHARED_INPUT_PERIODS = 100


@dataclass(frozen=True)
class Neural(AdjustedModel):
    name = "neural"
    title = "Neural network"
    summary = (
        "A small network over all series, with its own quantiles. It also uses history-only columns, and the "
        "prices and promotions of adjacent periods and of related series."
    )

    width: Annotated[int, Param("Width", "The units in each of two hidden layers.", 4, 1024, (32, 192))] = 64
    epochs: Annotated[int, Param("Epochs", "Passes over the training rows.", 1, 200, (2, 10))] = 4
    max_rows: Annotated[int, Param("Training rows", "Past forecasts to learn from.", 1000, 2_000_000)] = (
        100_000
    )

    def count_history_periods(self, panel: Panel) -> int:
        return int(np.clip(MAX_CELLS // panel.series_count, MIN_PERIODS, MAX_PERIODS))

    def count_training_rows(self, panel: Panel) -> int:
        return min(self.max_rows, MAX_ORIGINS_PER_TARGET * panel.values.size)

    def estimate_seconds(self, panel: Panel) -> float:
        training_seconds = self.count_training_rows(panel) * (4e-6 + 3e-8 * self.width * self.epochs)
        prediction_seconds = 5e-6 * panel.series_count * panel.horizon
        return self.effect_model.estimate_seconds(panel) + training_seconds + prediction_seconds

    def fit_distribution(self, panel: Panel, progress: Progress) -> DistributionPredictor:
        series_indices, origins, target_periods = _sample_rows(panel, self.count_training_rows(panel))
        if not len(origins):
            raise ValueError(f"no series has an observation after a sale and {MIN_ORIGIN} earlier periods")
        input_blocks = []
        centres, scales = np.empty((2, len(origins)), np.float32)
        for rows, inputs, standard in InputBuilder(panel, self).iter_blocks(
            series_indices, origins, target_periods
        ):
            progress.report_fraction(0.3 * rows.stop / len(origins))
            input_blocks.append(np.ascontiguousarray(inputs))
            centres[rows], scales[rows] = standard.centres, standard.scales
        inputs = np.vstack(input_blocks)
        target = (panel.values[series_indices, target_periods] - centres) / scales
        weights = scales**SCALE_WEIGHT_EXPONENT
        network = train_network(
            inputs,
            target=target.clip(-MAX_STANDARD_TARGET, MAX_STANDARD_TARGET),
            sample_weights=weights / weights.mean(),
            dropout_rates=_compute_dropout_rates(inputs, [origins, target_periods], panel.history_length),
            width=self.width,
            step_count=MIN_STEPS + self.epochs * len(inputs) // BATCH_SIZE,
            progress=progress.create_subtask(0.3, 1),
        )
        return partial(self._predict_distribution, network)

    def _predict_distribution(self, network: Network, panel: Panel, progress: Progress) -> Distribution:
        series_indices, steps = np.divmod(np.arange(panel.series_count * panel.horizon), panel.horizon)
        origins = np.full_like(steps, panel.history_length)
        outputs = np.empty((1 + len(PROBABILITIES), len(steps)), np.float32)
        for rows, inputs, standard in InputBuilder(panel, self).iter_blocks(
            series_indices, origins, origins + steps
        ):
            progress.report_fraction(rows.stop / len(steps))
            outputs[:, rows] = standard.centres + standard.scales * network.predict(inputs).T
        outputs = outputs.reshape(-1, panel.series_count, panel.horizon)
        return Distribution(outputs[0], outputs[1:])


def _sample_rows(panel: Panel, sample_size: int) -> tuple[Ints, Ints, Ints]:
    """Return the series, origins and targets of past forecasts that follow a sale, favouring recent targets."""
    random = np.random.default_rng(0)
    weights = compute_recency_weights(panel)
    weights[:MIN_ORIGIN] = 0
    series_indices = np.sort(random.integers(0, panel.series_count, sample_size))
    target_periods = random.choice(panel.history_length, sample_size, p=weights / weights.sum())
    origins = target_periods - random.integers(0, np.minimum(panel.horizon, target_periods - MIN_ORIGIN + 1))
    first_sales = has_sales(panel.values).argmax(axis=1)
    is_usable = ~np.isnan(panel.values[series_indices, target_periods]) & (
        origins > first_sales[series_indices]
    )
    return series_indices[is_usable], origins[is_usable], target_periods[is_usable]


def _compute_dropout_rates(inputs: Floats, period_indices: list[Ints], history_length: int) -> Floats:
    """Return a rate for each input, which rises with the share of its variance that the date alone explains.

    Such an input has only one independent value per period, however many rows there are, so it overfits first.
    """
    deviations = inputs - inputs.mean(axis=0)
    explained_squares = []
    for periods in period_indices:
        sums = Level((), periods).summing_matrix @ deviations
        explained_squares.append((sums**2 / np.maximum(np.bincount(periods), 1)[:, None]).sum(axis=0))
    shared_fractions = divide_safely(
        np.max(explained_squares, axis=0), np.einsum("ij,ij->j", deviations, deviations), 0
    )
    shared_rate = SHARED_INPUT_PERIODS / (SHARED_INPUT_PERIODS + history_length)
    return np.minimum(BASE_DROPOUT_RATE + shared_fractions.clip(max=1) * shared_rate, MAX_DROPOUT_RATE)
