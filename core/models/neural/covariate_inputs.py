"""The network's inputs that come from covariates: their leads and lags, and their values for related series."""

from collections.abc import Iterator, Sequence

import numpy as np

from core.common.arrays import Floats, compute_observed_mean, divide_safely
from core.features.covariates import EffectType, infer_effect_type
from core.features.feature import FeatureRows
from core.features.lag_buffer import LagBuffer, compute_trailing_means
from core.models.neural.sales_inputs import Standardisation, get_level_window
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Covariate, Panel

MAX_STANDARD_VALUE = 8
# A series' own slope on a covariate is shrunk toward zero as if by this many observations.
SLOPE_PRIOR_SAMPLE_SIZE = 2


class StandardisedCovariate:
    """A covariate as series × periods, with the mean and the deviation of its history removed."""

    def __init__(self, covariate: Covariate, panel: Panel, levels: Sequence[Level]) -> None:
        self.is_known_future = covariate.is_known_future
        effect_type = infer_effect_type(covariate.name)
        values = covariate.build_dense_array().astype(np.float32)
        history = slice(panel.history_length)
        if effect_type is EffectType.PRICE:
            values = np.log(np.where(values > 0, values, np.nan))
        if effect_type is EffectType.PRICE or not covariate.is_known_future:
            values -= compute_observed_mean(values[:, history])[:, None]
        values -= compute_observed_mean(values[:, history].ravel(), default=0)
        deviation = np.sqrt(compute_observed_mean(values[:, history].ravel() ** 2, default=0))
        # The network has learnt nothing about a covariate that never varied, so it must not react to it.
        self.values = np.nan_to_num(divide_safely(values, deviation, 0)).clip(
            -MAX_STANDARD_VALUE, MAX_STANDARD_VALUE
        )
        is_commercial = covariate.is_known_future and effect_type in (EffectType.PRICE, EffectType.PROMOTION)
        # A promotion of one item draws sales from the others in its group, or customers to them.
        self.group_means = [
            (
                level,
                level.sum_by_group(self.values)
                / np.bincount(level.group_indices)[:, None].astype(np.float32),
            )
            for level in (levels if is_commercial else ())
        ]


class CovariateInputs:
    """Holds the running sums of one covariate for the series in ``block``."""

    def __init__(self, covariate: StandardisedCovariate, panel: Panel, block: slice) -> None:
        self._covariate = covariate
        self._window = get_level_window(panel)
        sales = panel.values[block]
        history = np.where(np.isnan(sales), sales, covariate.values[block, : panel.history_length])
        self._history = LagBuffer(history, 0)
        if covariate.is_known_future:
            deviations = history - compute_trailing_means(history, self._window)[:, 1:]
            relative_sales = divide_safely(sales, compute_trailing_means(abs(sales), self._window)[:, 1:]) - 1
            self._products = LagBuffer(deviations * relative_sales, 0)
            self._squares = LagBuffer(deviations**2, 0)

    def iter_inputs(self, rows: FeatureRows, standard: Standardisation) -> Iterator[Floats]:
        cells = rows.series_indices, rows.origins
        mean = self._history.compute_mean(*cells, self._window)
        # Recent values tell how much of the recent sales the covariate caused.
        for window in (1, self._window // 4):
            change = self._history.compute_mean(*cells, window) - mean
            yield change if self._covariate.is_known_future else change / 2
        if not self._covariate.is_known_future:
            return
        values = self._covariate.values
        series_indices = rows.series_indices + rows.series_offset
        target_values = values[series_indices, rows.target_periods]
        yield target_values
        for offset in (-1, 0, 1):
            yield values[series_indices, np.minimum(rows.target_periods + offset, values.shape[1] - 1)] - mean
        slopes = divide_safely(
            self._products.compute_mean(*cells, None),
            self._squares.compute_mean(*cells, None) + SLOPE_PRIOR_SAMPLE_SIZE / rows.origins,
        )
        yield standard.convert_relative_change(slopes * (target_values - mean))
        for level, group_means in self._covariate.group_means:
            yield 2 * group_means[level.group_indices[series_indices], rows.target_periods]
