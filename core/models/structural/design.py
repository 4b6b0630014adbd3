"""The regressors of the structural model: seasonal terms and future covariates."""

import numpy as np

from core.common.arrays import Bools, Floats, compute_observed_mean, divide_safely
from core.features.covariates import CovariateOptions, EffectType, infer_effect_type
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

YEARLY_FOURIER_ORDER = 3
# With less history than this, a yearly cycle cannot be told from a trend.
MIN_YEARS_FOR_FOURIER_TERMS = 1.5
MAX_CATEGORIES = 8
HOLIDAY_T_THRESHOLD = 6
MIN_HOLIDAY_EXPLAINED_RATIO = 2


def build_regressors(panel: Panel) -> tuple[Floats, list[EffectType]]:
    """Return series × all periods × regressors, and each regressor's effect type. The first is the intercept."""
    period_count = len(panel.period_numbers)
    columns: list[tuple[Floats, EffectType]] = [(np.ones(period_count), EffectType.LEVEL)]
    columns += [(values, EffectType.SEASON) for values in _build_seasonal_terms(panel)]
    for covariate in CovariateOptions().prepare_covariates(panel):
        values = covariate.values[covariate.row_indices]
        effect_type = infer_effect_type(covariate.name)
        if covariate.labels:
            codes = range(1, min(len(covariate.labels), MAX_CATEGORIES))
            columns += [(values == code, effect_type) for code in codes]
        elif effect_type is EffectType.PRICE:
            log_prices = np.log(np.where(values > 0, values, np.nan))
            mean_log_prices = compute_observed_mean(log_prices[:, : panel.history_length])[:, None]
            columns.append((np.nan_to_num(log_prices - mean_log_prices), effect_type))
        else:
            values = np.nan_to_num(values)
            scaled = divide_safely(values, abs(values[:, : panel.history_length]).max(axis=1, keepdims=True))
            # A covariate that has only ever been zero keeps its own scale.
            scaled = np.where(np.isnan(scaled), values, scaled)
            columns.append((scaled, effect_type))
            if effect_type is EffectType.PROMOTION:
                # Customers who stock up in a promotion buy less in the next period.
                columns.append((np.pad(scaled[:, :-1], ((0, 0), (1, 0))), effect_type))
    regressors = np.empty((panel.series_count, period_count, len(columns)))
    for index, (values, _) in enumerate(columns):
        regressors[:, :, index] = values
    return regressors, [effect_type for _, effect_type in columns]


def select_holiday_regressor(
    regressors: Floats, log_values: Floats, observed_mask: Bools, indicators: Floats
) -> Floats:
    """Return series × all periods: the row of ``indicators`` that explains each series best, or zeros.

    A holiday is in the same month in most years, so each candidate is tested on what the months and a trend leave
    of it.
    """
    series_count, history_length = log_values.shape
    times = np.broadcast_to(np.linspace(-1, 1, history_length)[:, None], (series_count, history_length, 1))
    controls = np.concatenate([regressors[:, :history_length], times], axis=2) * observed_mask[:, :, None]
    pseudoinverse = np.linalg.pinv(controls, rtol=1e-8)
    degrees_of_freedom = observed_mask.sum(axis=1) - np.einsum("sij,sji->s", controls, pseudoinverse) - 1

    def remove_controls(columns: Floats) -> Floats:
        columns = columns * observed_mask[:, :, None]
        return columns - controls @ (pseudoinverse @ columns)

    residuals = remove_controls(log_values[:, :, None])
    candidates = remove_controls(indicators[:, :history_length].T)
    candidate_squares = (candidates**2).sum(axis=1)
    explained_squares = (candidates * residuals).sum(axis=1) ** 2 / np.maximum(candidate_squares, 0.1)
    best_squares = explained_squares.max(axis=1)
    unexplained_squares = (residuals**2).sum(axis=(1, 2)) - best_squares
    is_significant = best_squares * degrees_of_freedom > HOLIDAY_T_THRESHOLD**2 * unexplained_squares
    # Another peak, or a season that changes over the years, can match one of the many windows by chance.
    is_significant &= best_squares > MIN_HOLIDAY_EXPLAINED_RATIO * unexplained_squares
    return indicators[explained_squares.argmax(axis=1)] * is_significant[:, None]


def _build_seasonal_terms(panel: Panel) -> list[Floats]:
    """Return one centred indicator for each weekday, month or quarter, and Fourier terms for a finer year."""
    terms = []
    if panel.period is not Period.WEEK:
        season_length = panel.period.season_length
        positions = panel.period_numbers % season_length
        terms += [(positions == position) - 1 / season_length for position in range(season_length)]
    years = np.arange(len(panel.period_numbers)) * panel.period.duration_days / 365.25
    if panel.period.duration_days <= 7 and years[panel.history_length - 1] >= MIN_YEARS_FOR_FOURIER_TERMS:
        for order in range(1, YEARLY_FOURIER_ORDER + 1):
            terms += [np.sin(2 * np.pi * order * years), np.cos(2 * np.pi * order * years)]
    return terms
