"""Selects and imputes future covariates, and classifies them by the effect that they explain."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Annotated, Literal

import numpy as np

from core.common import keywords
from core.common.arrays import (
    Floats,
    compute_observed_mean,
    fill_forward,
    iter_row_blocks,
)
from core.common.parameters import Param
from core.features.lag_buffer import compute_trailing_means
from core.timeseries.panel import Covariate, Panel

IMPUTATION_WINDOW = 20
FEATURES_SECTION = "Features"


class EffectType(StrEnum):
    """The categories of contribution by which a forecast is explained."""

    LEVEL = "recent level"
    SEASON = "season"
    HOLIDAY = "holiday"
    PRICE = "price"
    PROMOTION = "promotion"
    OTHER_COVARIATE = "other drivers"
    SIMILAR_PERIODS = "similar periods"


def infer_effect_type(name: str) -> EffectType:
    """Return the first effect type that has a keyword in the covariate ``name``."""
    keyword_rules = (
        (keywords.PROMOTION_KEYWORDS, EffectType.PROMOTION),
        (keywords.PRICE_KEYWORDS, EffectType.PRICE),
        (keywords.HOLIDAY_KEYWORDS, EffectType.HOLIDAY),
    )
    for vocabulary, effect_type in keyword_rules:
        if keywords.contains_keyword(name, vocabulary):
            return effect_type
    return EffectType.OTHER_COVARIATE


@dataclass(frozen=True)
class CovariateOptions:
    """The hyperparameters of every model that uses covariates and holidays."""

    drivers: Annotated[
        Literal["all", "commercial", "none"],
        Param(
            "Known-ahead columns",
            "Commercial keeps only prices, promotions and holiday flags.",
            section=FEATURES_SECTION,
        ),
    ] = "all"
    driver_gaps: Annotated[
        Literal["previous", "mean", "rolling", "zero"],
        Param(
            "Fill their gaps with",
            f"The value before, the series' mean, the mean of the last {IMPUTATION_WINDOW}, or zero.",
            section=FEATURES_SECTION,
        ),
    ] = "previous"
    holidays: Annotated[
        bool,
        Param("Holidays", "Named holidays and events.", section=FEATURES_SECTION),
    ] = True
    holiday_before: Annotated[
        int | None,
        Param(
            "Periods before a holiday",
            "How early its effect can start.",
            minimum=0,
            maximum=1000,
            section=FEATURES_SECTION,
        ),
    ] = None
    holiday_after: Annotated[
        int | None,
        Param(
            "Periods after a holiday",
            "How long its effect can last.",
            minimum=0,
            maximum=1000,
            section=FEATURES_SECTION,
        ),
    ] = None

    def get_holiday_window(self, panel: Panel) -> tuple[int, int]:
        """Return the number of periods that a holiday affects before it and after it."""
        period_days = panel.period.duration_days
        if period_days <= 1:
            default_length = round(3 / period_days)
        elif period_days <= 7:
            default_length = 1
        else:
            default_length = 0
        return (
            default_length if self.holiday_before is None else self.holiday_before,
            default_length if self.holiday_after is None else self.holiday_after,
        )

    def prepare_covariates(self, panel: Panel) -> list[Covariate]:
        """Return the selected future covariates, with one column per period and missing numbers imputed."""
        return [
            self._expand_covariate(covariate, panel.history_length)
            for covariate in panel.covariates
            if self._is_selected(covariate)
        ]

    def select_past_covariates(self, panel: Panel) -> list[Covariate]:
        covariates = [covariate for covariate in panel.covariates if not covariate.is_known_future]
        return covariates if self.drivers == "all" else []

    def _is_selected(self, covariate: Covariate) -> bool:
        if not covariate.is_known_future or self.drivers == "none":
            return False
        effect_type = infer_effect_type(covariate.name)
        if effect_type is EffectType.OTHER_COVARIATE:
            return self.drivers == "all"
        return self.holidays or effect_type is not EffectType.HOLIDAY

    def _expand_covariate(self, covariate: Covariate, history_length: int) -> Covariate:
        """Return ``covariate`` with one column per period, imputed, and without rows that no series uses."""
        used_rows, row_indices = np.unique(covariate.row_indices, return_inverse=True)
        period_count = len(covariate.column_indices)
        expanded = np.empty((len(used_rows), period_count), covariate.values.dtype)
        for block in iter_row_blocks(*expanded.shape):
            values = covariate.values[used_rows[block]].take(covariate.column_indices, axis=1)
            if covariate.labels:
                expanded[block] = values
            else:
                expanded[block] = impute_missing(values, self.driver_gaps, history_length)
        return replace(
            covariate, values=expanded, row_indices=row_indices, column_indices=np.arange(period_count)
        )


def impute_missing(values: Floats, method: str, history_length: int) -> Floats:
    """Fill NaN in ``values`` (rows × periods). The "mean" method uses the first ``history_length`` periods."""
    if method == "previous":
        return fill_forward(values)
    fill_values: Floats = np.zeros(1, values.dtype)
    if method == "mean":
        fill_values = compute_observed_mean(values[:, :history_length])[:, None]
    elif method == "rolling":
        fill_values = fill_forward(compute_trailing_means(values, IMPUTATION_WINDOW)[:, :-1])
    return np.where(np.isnan(values), fill_values, values).astype(np.float32)
