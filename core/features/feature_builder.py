"""Builds the features of a global model, with one row per series, origin and target period."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from core.common.arrays import Ints, divide_safely
from core.features.calendar import compute_date_parts, compute_fourier_terms
from core.features.covariates import EffectType, infer_effect_type
from core.features.feature import Feature, FeatureRows, FeatureUnit
from core.features.history import DEFAULT_ROLLING_WINDOWS, HistoryFeatureBuilder
from core.features.holidays import build_holiday_covariates
from core.features.lag_buffer import LagBuffer, compute_trailing_means
from core.features.options import FeatureOptions
from core.timeseries.panel import Covariate, Panel

# With more labels than this, a tree memorises series instead of learning about groups.
MAX_STATIC_CATEGORIES = 100
# A text covariate with more labels than this is passed to the model as a number.
MAX_COVARIATE_CATEGORIES = 250


class FeatureBuilder:
    """Training, prediction and explanation all take their features from ``iter_features``."""

    def __init__(self, panel: Panel, choices: FeatureOptions) -> None:
        self.panel = panel
        self.history_builder = HistoryFeatureBuilder(panel, choices)
        self._uses_history = choices.history
        training_length = panel.history_length - self.history_builder.first_origin
        self._calendar_features = list(_iter_calendar_features(panel, choices, training_length))
        self._holiday_covariates = (
            build_holiday_covariates(panel, *choices.get_holiday_window(panel)) if choices.holidays else []
        )
        self._covariates = choices.prepare_covariates(panel)
        window = DEFAULT_ROLLING_WINDOWS[panel.period][-2]
        self._trailing_means = {
            covariate.name: compute_trailing_means(covariate.values, window)
            for covariate in self._covariates
            if choices.changes and _has_change_feature(covariate)
        }
        self._static_features = list(_iter_static_features(panel)) if choices.attributes else []

    def iter_features(self, past: LagBuffer, rows: FeatureRows) -> Iterator[Feature]:
        """Yield the history, calendar, holiday, covariate and static features of ``rows``, in that order."""
        yield from self.history_builder.iter_features(past, rows)
        series_indices = rows.series_indices + rows.series_offset
        for feature in self._calendar_features:
            yield replace(feature, values=feature.values[rows.target_periods])
        for covariate in self._holiday_covariates:
            yield Feature(
                name=covariate.name,
                family="holidays",
                effect_type=EffectType.HOLIDAY,
                values=covariate.get_values(series_indices, rows.target_periods),
                unit=_get_feature_unit(covariate),
            )
        for covariate in self._covariates:
            yield from self._iter_covariate_features(covariate, series_indices, rows)
        for feature in self._static_features:
            yield replace(feature, values=feature.values[series_indices])

    def _iter_covariate_features(
        self, covariate: Covariate, series_indices: Ints, rows: FeatureRows
    ) -> Iterator[Feature]:
        """Yield the value of ``covariate`` and, for a price or promotion, its change from the trailing mean."""
        name = covariate.name
        effect_type = infer_effect_type(name)
        values = covariate.get_values(series_indices, rows.target_periods)
        unit = _get_feature_unit(covariate)
        yield Feature(name, family=name, effect_type=effect_type, values=values, unit=unit)
        if name in self._trailing_means:
            origins = rows.origins if self._uses_history else rows.target_periods
            means = self._trailing_means[name][covariate.row_indices[series_indices], origins]
            change = divide_safely(values, means) if effect_type is EffectType.PRICE else values - means
            yield Feature(f"{name}, change", family=name, effect_type=effect_type, values=change)


def _has_change_feature(covariate: Covariate) -> bool:
    effect_type = infer_effect_type(covariate.name)
    return not covariate.labels and effect_type in (EffectType.PRICE, EffectType.PROMOTION)


def _get_feature_unit(covariate: Covariate) -> FeatureUnit:
    is_categorical = 0 < len(covariate.labels) <= MAX_COVARIATE_CATEGORIES
    return FeatureUnit.CATEGORY if is_categorical else FeatureUnit.NUMBER


def _iter_calendar_features(panel: Panel, options: FeatureOptions, training_length: int) -> Iterator[Feature]:
    """Yield the date parts and Fourier terms, each with one value per period."""
    date_parts = compute_date_parts(panel, training_length) if options.date_parts else {}
    if options.history:
        # The recent level already distinguishes one year from another.
        date_parts.pop("year", None)
    for name, values in date_parts.items():
        yield Feature(name, "date parts", EffectType.SEASON, values)
    terms = compute_fourier_terms(panel, yearly_order=options.fourier, weekly_order=min(options.fourier, 3))
    for name, values in terms.items():
        yield Feature(name, "Fourier terms", EffectType.SEASON, values)


def _iter_static_features(panel: Panel) -> Iterator[Feature]:
    """Yield the keys and static features that vary between series, each with one value per series."""
    for name, column in [*panel.keys.items(), *panel.static_features.items()]:
        codes, labels = pd.factorize(column, sort=True)
        if column.dtype.kind == "f" and len(labels) > 1:
            yield Feature(str(name), "attributes", EffectType.LEVEL, column.to_numpy(np.float32))
        elif 1 < len(labels) <= MAX_STATIC_CATEGORIES:
            values = codes.astype(np.float32)
            yield Feature(str(name), "attributes", EffectType.LEVEL, values, unit=FeatureUnit.CATEGORY)
