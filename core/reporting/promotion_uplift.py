"""Measures the effect of the planned promotions, by predicting again without them.

A model's own promotion effect is relative to an average period, which includes promotions. It therefore understates
each promotion, and sums to about zero over a typical month.
"""

from dataclasses import replace

import numpy as np

from core.common.arrays import Bools, Floats, Ints, iter_row_blocks
from core.common.progress import Progress
from core.features.covariates import EffectType, infer_effect_type
from core.models.forecast import Forecast
from core.preprocessing.corrections import Corrections, preprocess_history
from core.timeseries.panel import Covariate, Panel

# A difference below this share of the forecast is the rounding error of float32.
MIN_RELATIVE_UPLIFT = 1e-5


def compute_promotion_uplift(
    forecast: Forecast, history: Panel, corrections: Corrections, progress: Progress
) -> Floats:
    """Return ``forecast.values`` minus the same fit's prediction with no future promotion, as series × horizon."""
    if not any(map(_is_promotion, history.covariates)):
        return np.zeros_like(forecast.values)
    panel = preprocess_history(history, corrections).panel
    covariates = tuple(
        _remove_future_promotions(covariate, panel.history_length, progress)
        if _is_promotion(covariate)
        else covariate
        for covariate in panel.covariates
    )
    uplift = forecast.values - forecast.predict_with_covariates(
        replace(panel, covariates=covariates), progress
    )
    return np.where(np.abs(uplift) > MIN_RELATIVE_UPLIFT * np.abs(forecast.values), uplift, 0)


def detect_past_promotions(history: Panel, series_indices: Ints) -> Bools:
    """Return ``series_indices`` × history, true where a promotion covariate differs from its unpromoted value."""
    is_promoted = np.zeros((len(series_indices), history.history_length), bool)
    for covariate in filter(_is_promotion, history.covariates):
        values = covariate.get_values(series_indices[:, None], np.arange(history.history_length))
        is_promoted |= np.abs(values - _infer_unpromoted_values(values, len(covariate.labels))[:, None]) > 0
    return is_promoted


def _is_promotion(covariate: Covariate) -> bool:
    return covariate.is_known_future and infer_effect_type(covariate.name) is EffectType.PROMOTION


def _remove_future_promotions(covariate: Covariate, history_length: int, progress: Progress) -> Covariate:
    """Append a column with each row's unpromoted value, and use it for every future period."""
    row_count, column_count = covariate.values.shape
    # The modulo resolves index -1, which would otherwise select the new last column.
    column_indices = covariate.column_indices % column_count
    values = np.pad(covariate.values, ((0, 0), (0, 2)), constant_values=np.nan)
    for block in iter_row_blocks(row_count, history_length):
        progress.check_cancelled()
        past_values = covariate.values[block][:, column_indices[:history_length]].astype(np.float32)
        values[block, column_count] = _infer_unpromoted_values(past_values, len(covariate.labels))
    column_indices[history_length:] = column_count
    return replace(covariate, values=values, column_indices=column_indices)


def _infer_unpromoted_values(past_values: Floats, label_count: int) -> Floats:
    """Return each row's most frequent label. A number is 0, or the median of a row that was never 0."""
    if label_count:
        counts = np.array([(past_values == code).sum(axis=1) for code in range(label_count)])
        return np.where(counts.any(axis=0), counts.argmax(axis=0), np.nan)
    is_observed = ~np.isnan(past_values)
    needs_median = is_observed.any(axis=1) & ~(past_values == 0).any(axis=1)
    unpromoted_values = np.where(is_observed.any(axis=1), 0, np.nan)
    unpromoted_values[needs_median] = np.nanmedian(past_values[needs_median], axis=1)
    return unpromoted_values
