"""Encodes the calendar, holidays and covariates as categories, such as the weekday or a relative-price bin."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints, apply_blockwise, divide_safely
from core.features.covariates import CovariateOptions, EffectType, infer_effect_type
from core.features.history import DEFAULT_ROLLING_WINDOWS
from core.features.holidays import build_holiday_covariates
from core.features.lag_buffer import compute_trailing_means
from core.timeseries.calendar import Period
from core.timeseries.panel import Covariate, Panel

PRICE_RATIO_BIN_EDGES = (0.6, 0.75, 0.85, 0.93, 0.98, 1.02, 1.07, 1.15, 1.3)
MAX_CATEGORIES = 60
QUANTILE_BIN_COUNT = 6
MAX_QUANTILE_SAMPLE_SIZE = 100_000


@dataclass(frozen=True, eq=False)
class CategoricalEffect:
    name: str
    effect_type: EffectType
    category_count: int
    # Rows × periods. Either one row applies to all series, or ``row_indices`` gives the row of each series.
    category_codes: Ints
    row_indices: Ints | None = None
    # The width, in categories, of the kernel that smooths the effect across adjacent categories.
    smoothing_bandwidth: float = 0
    # Whether the effect changes as slowly as the level does, as the time of year does.
    is_low_frequency: bool = False
    # Whether a few categories have far larger effects than the others, as holidays do.
    is_heavy_tailed: bool = False

    def get_codes(self, periods: slice) -> Ints:
        """Return the codes of ``periods``: one row if all series share it, otherwise one row per series."""
        codes = self.category_codes[:, periods]
        return codes if len(codes) == 1 else codes[self.row_indices]


def iter_categorical_effects(
    panel: Panel, choices: CovariateOptions, learnt_from: int
) -> Iterator[CategoricalEffect]:
    """Yield the calendar effects, then the holiday effect, then one effect per covariate.

    ``learnt_from`` is the number of training periods. A cycle is omitted until they repeat it often enough.
    """
    yield from _iter_calendar_effects(panel, training_days=learnt_from * panel.period.duration_days)
    if choices.holidays and panel.events:
        yield _build_holiday_effect(panel, *choices.get_holiday_window(panel))
    for covariate in choices.prepare_covariates(panel):
        if len(covariate.labels) <= MAX_CATEGORIES:
            yield _build_covariate_effect(covariate, panel)


def _iter_calendar_effects(panel: Panel, training_days: float) -> Iterator[CategoricalEffect]:
    dates = pd.DatetimeIndex(panel.dates)
    period_days = panel.period.duration_days
    if panel.period is Period.HOUR:
        yield _build_calendar_effect("hour", 24, dates.hour)
        yield _build_calendar_effect("hour of the week", 168, dates.day_of_week * 24 + dates.hour)
    if period_days < 7:
        yield _build_calendar_effect("weekday", 7, dates.day_of_week)
    if period_days < 28 and training_days > 60:
        effect = _build_calendar_effect("day of month", 31, dates.day - 1)
        yield replace(effect, smoothing_bandwidth=max(1, period_days / 3))
    # 29 February shares the code of 28 February, so that a date has the same code in every year.
    day_codes = dates.day_of_year - 1 - (dates.is_leap_year & (dates.day_of_year > 59))
    if period_days < 365 and training_days > 1.5 * 365:
        # The wide kernel fits the broad seasons, and the narrow one the sharper peaks.
        for bandwidth in (16, 4):
            effect = _build_calendar_effect("time of year", 365, day_codes)
            yield replace(effect, smoothing_bandwidth=bandwidth, is_low_frequency=True)
    if period_days < 7 and training_days > 365:
        yield replace(_build_calendar_effect("date", 365, day_codes), is_heavy_tailed=True)


def _build_calendar_effect(name: str, category_count: int, codes: pd.Index) -> CategoricalEffect:
    return CategoricalEffect(name, EffectType.SEASON, category_count, np.asarray(codes)[None])


def _build_holiday_effect(panel: Panel, periods_before: int, periods_after: int) -> CategoricalEffect:
    """Return an effect with one category per holiday and offset. Code 0 is outside every holiday window."""
    _, nearest_holiday, offset = build_holiday_covariates(panel, periods_before, periods_after)
    window_length = periods_before + 1 + periods_after
    codes = 1 + (nearest_holiday.values - 1) * window_length + offset.values + periods_before
    return CategoricalEffect(
        name="holidays",
        effect_type=EffectType.HOLIDAY,
        category_count=1 + (len(nearest_holiday.labels) - 1) * window_length,
        category_codes=np.nan_to_num(codes).astype(np.int32),
        row_indices=nearest_holiday.row_indices,
        is_heavy_tailed=True,
    )


def _build_covariate_effect(covariate: Covariate, panel: Panel) -> CategoricalEffect:
    """Bin ``covariate`` by label, by price relative to its trailing mean, or by quantile.

    The last category holds the missing values.
    """
    effect_type = infer_effect_type(covariate.name)
    is_price = effect_type is EffectType.PRICE and not covariate.labels
    if covariate.labels:
        bin_edges = np.arange(1, len(covariate.labels)) - 0.5
    elif is_price:
        bin_edges = np.array(PRICE_RATIO_BIN_EDGES)
    else:
        history = covariate.values[:, : panel.history_length]
        bin_edges = _compute_quantile_bin_edges(history[~np.isnan(history)])
    missing_code = len(bin_edges) + 1

    @apply_blockwise
    def compute_codes(values: Floats) -> Ints:
        if is_price:
            values = _compute_price_ratios(values, panel)
        return np.where(np.isnan(values), missing_code, np.searchsorted(bin_edges, values)).astype(np.int8)

    return CategoricalEffect(
        name=covariate.name,
        effect_type=effect_type,
        category_count=missing_code + 1,
        category_codes=compute_codes(covariate.values),
        row_indices=covariate.row_indices,
        smoothing_bandwidth=0.5 if is_price else 0.0,
    )


def _compute_price_ratios(prices: Floats, panel: Panel) -> Floats:
    """Divide ``prices`` by their trailing mean. Future periods use the mean at the end of the history."""
    origins = np.minimum(np.arange(prices.shape[1]) + 1, panel.history_length)
    window = DEFAULT_ROLLING_WINDOWS[panel.period][-1]
    mean_prices = compute_trailing_means(prices, window).take(origins, axis=1)
    return divide_safely(prices, mean_prices, 1)


def _compute_quantile_bin_edges(values: Floats) -> Floats:
    """Return edges that put the minimum, which often means "none", in one bin and the rest in quantile bins."""
    above_minimum = values[values > values.min(initial=np.inf)]
    if not len(above_minimum):
        return above_minimum
    sample = above_minimum[:: 1 + len(above_minimum) // MAX_QUANTILE_SAMPLE_SIZE]
    probabilities = np.arange(1, QUANTILE_BIN_COUNT) / QUANTILE_BIN_COUNT
    quantiles = np.quantile(sample, probabilities, method="lower")
    return np.unique([values.min(), *quantiles[quantiles < above_minimum.max()]])
