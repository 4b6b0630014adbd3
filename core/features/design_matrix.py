"""The design matrix of the regression models: Fourier terms, holidays and covariates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from core.common.arrays import Floats, Ints, compute_observed_mean, divide_safely, find_first_indices
from core.common.group_codes import combine_codes
from core.common.parameters import Param
from core.features.calendar import compute_fourier_terms
from core.features.covariates import FEATURES_SECTION, CovariateOptions, EffectType, infer_effect_type
from core.features.holidays import compute_holiday_distances, group_series_by_events
from core.timeseries.panel import Covariate, Panel

MAX_ONE_HOT_CATEGORIES = 12
MAX_BLOCK_CELLS = 2_000_000
MAX_BLOCK_SERIES = 500

# The name and effect type of a column.
type TermLabel = tuple[str, EffectType]


@dataclass(frozen=True)
class FourierOptions(CovariateOptions):
    yearly: Annotated[
        int,
        Param(
            "Yearly Fourier terms",
            "More pairs follow sharper peaks.",
            minimum=0,
            maximum=60,
            search_space=(2, 26),
            section=FEATURES_SECTION,
        ),
    ] = 10
    weekly: Annotated[
        int,
        Param(
            "Weekly Fourier terms",
            "For daily and hourly sales; 3 gives each weekday its own.",
            minimum=0,
            maximum=40,
            section=FEATURES_SECTION,
        ),
    ] = 3

    def build_fourier_terms(self, panel: Panel) -> list[DesignTerm]:
        """Return the Fourier terms, each named after its cycle, such as "yearly pattern"."""
        terms = compute_fourier_terms(panel, yearly_order=self.yearly, weekly_order=self.weekly)
        return [
            DesignTerm(f"{name.split()[0]} pattern", EffectType.SEASON, values)
            for name, values in terms.items()
        ]


@dataclass(frozen=True, eq=False)
class DesignTerm:
    name: str
    effect_type: EffectType
    values: Floats


@dataclass(frozen=True, eq=False)
class DesignBlock:
    """The design matrices of a batch of series that have the same holidays."""

    series_indices: Ints
    # Periods × shared terms.
    shared_columns: Floats
    # Covariate sets × covariate terms × periods.
    covariate_columns: Floats
    # The shared terms, then the covariate terms.
    terms: list[TermLabel]
    # Each series' index in ``covariate_columns``. The series of one store often have the same covariates.
    covariate_set_indices: Ints

    def build_matrix(self, member: int) -> Floats:
        """Return the periods × terms matrix of the series at index ``member`` in this block."""
        return np.hstack([self.shared_columns, self.covariate_columns[self.covariate_set_indices[member]].T])

    def apply_coefficients(self, coefficients: Floats, periods: slice) -> Floats:
        """Return the linear predictor (series × ``periods``) for ``coefficients`` (series × terms)."""
        shared_count = self.shared_columns.shape[1]
        covariate_effects = np.einsum(
            "sqt,sq->st",
            self.covariate_columns[..., periods][self.covariate_set_indices],
            coefficients[:, shared_count:],
        )
        return coefficients[:, :shared_count] @ self.shared_columns[periods].T + covariate_effects


@dataclass(frozen=True, eq=False)
class _SharedDesign:
    """The columns (periods × terms) that all series of one event group share."""

    columns: Floats
    terms: list[TermLabel]


class DesignMatrix:
    """The regressors of every series, over past and future periods.

    ``common`` holds the terms that apply to all series. Series with the same local holidays form an event group,
    whose shared columns are computed once.
    """

    def __init__(self, panel: Panel, choices: CovariateOptions, common: list[DesignTerm]) -> None:
        self.panel = panel
        self._options = choices
        self._common_terms = common
        self._shared_designs: dict[int, _SharedDesign] = {}
        self._group_indices, self._first_series_indices = group_series_by_events(panel)
        self._covariates = [
            regressor
            for covariate in choices.prepare_covariates(panel)
            for regressor in _encode_covariate(covariate, panel.history_length)
        ]

    def iter_blocks(self) -> Iterator[DesignBlock]:
        """Yield every series once, in blocks limited by MAX_BLOCK_SERIES and MAX_BLOCK_CELLS."""
        cells_per_series = len(self.panel.period_numbers) * (1 + len(self._covariates))
        block_size = max(1, min(MAX_BLOCK_SERIES, MAX_BLOCK_CELLS // cells_per_series))
        for group_index in range(len(self._first_series_indices)):
            series_indices = np.flatnonzero(self._group_indices == group_index)
            shared_design = self._get_shared_design(group_index)
            for start in range(0, len(series_indices), block_size):
                yield self._build_block(series_indices[start : start + block_size], shared_design)

    def build_series_block(self, series: int) -> DesignBlock:
        return self._build_block(np.array([series]), self._get_shared_design(self._group_indices[series]))

    def _build_block(self, series_indices: Ints, shared_design: _SharedDesign) -> DesignBlock:
        covariate_rows = (covariate.row_indices[series_indices] for covariate in self._covariates)
        set_indices = combine_codes(covariate_rows, len(series_indices))
        set_count = int(set_indices.max()) + 1
        representative_series = series_indices[find_first_indices(set_indices, set_count)]
        covariate_columns = np.empty((set_count, len(self._covariates), len(self.panel.period_numbers)))
        for term_index, covariate in enumerate(self._covariates):
            covariate_columns[:, term_index] = covariate.values[covariate.row_indices[representative_series]]
        covariate_terms = [
            (covariate.name, infer_effect_type(covariate.name)) for covariate in self._covariates
        ]
        return DesignBlock(
            series_indices=series_indices,
            shared_columns=shared_design.columns,
            covariate_columns=covariate_columns,
            terms=shared_design.terms + covariate_terms,
            covariate_set_indices=set_indices,
        )

    def _get_shared_design(self, group_index: int) -> _SharedDesign:
        if group_index not in self._shared_designs:
            self._shared_designs[group_index] = self._build_shared_design(group_index)
        return self._shared_designs[group_index]

    def _build_shared_design(self, group_index: int) -> _SharedDesign:
        terms = list(self._common_terms)
        if self._options.holidays:
            terms.extend(self._iter_holiday_terms(self._first_series_indices[group_index]))
        # The explicit shape keeps the period axis when there are no terms.
        shape = (len(terms), len(self.panel.period_numbers))
        columns = np.array([term.values for term in terms], float).reshape(shape).T
        return _SharedDesign(columns, [(term.name, term.effect_type) for term in terms])

    def _iter_holiday_terms(self, series_index: int) -> Iterator[DesignTerm]:
        """Yield indicators of each holiday and of the periods before and after it, if set in the history."""
        panel = self.panel
        masks_by_name: dict[str, np.ndarray] = {}
        for event in panel.events:
            if event.series_mask is None or event.series_mask[series_index]:
                event_mask = panel.build_event_mask(event)
                masks_by_name[event.name] = masks_by_name.get(event.name, False) | event_mask
        periods_before, periods_after = self._options.get_holiday_window(panel)
        for name, is_holiday in sorted(masks_by_name.items()):
            periods_since, periods_until = compute_holiday_distances(is_holiday)
            is_before = ~is_holiday & (periods_until <= periods_before)
            is_after = ~is_holiday & (periods_since <= periods_after)
            for indicator in (is_holiday, is_before, is_after):
                if indicator[: panel.history_length].any():
                    yield DesignTerm(name, EffectType.HOLIDAY, indicator)


def _encode_covariate(covariate: Covariate, history_length: int) -> Iterator[Covariate]:
    """Yield a numeric ``covariate`` standardised, or a text one as indicators of all labels but the first."""
    if not covariate.labels:
        yield _standardize_covariate(covariate, history_length)
    elif len(covariate.labels) <= MAX_ONE_HOT_CATEGORIES:
        for code in range(1, len(covariate.labels)):
            yield replace(covariate, values=(covariate.values == code).astype(np.float32), labels=())


def _standardize_covariate(covariate: Covariate, history_length: int) -> Covariate:
    """Return (value − centre) / scale, where the scale is twice the standard deviation of the row's history.

    The centre is zero for promotions and holidays, and the mean of the history for other covariates.
    """
    values = covariate.values.astype(float)
    effect_type = infer_effect_type(covariate.name)
    history = values[:, :history_length]
    minimum = np.fmin.reduce(history, axis=1)[:, None]
    maximum = np.fmax.reduce(history, axis=1)[:, None]
    if effect_type is EffectType.OTHER_COVARIATE:
        # An index that drifts out of its historical range would otherwise act as a second trend.
        values = np.clip(values, minimum, maximum)
    mean = compute_observed_mean(history)[:, None]
    standard_deviation = np.sqrt(compute_observed_mean((history - mean) ** 2))[:, None]
    scale = np.where(maximum > minimum, 2 * standard_deviation, 0)
    if effect_type is EffectType.PRICE:
        # A price that has only varied by a cent is little evidence of the effect of a large change.
        scale = np.where(scale > 0, np.maximum(scale, 0.1 * np.abs(mean)), 0)
    centre = 0 if effect_type in (EffectType.PROMOTION, EffectType.HOLIDAY) else mean
    standardized = np.nan_to_num(divide_safely(values - centre, scale, 0)).astype(np.float32)
    return replace(covariate, values=standardized)
