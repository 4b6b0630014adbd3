"""Fits log sales = level + regression + recurring peaks + noise to a block of series, by backfitting."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import (
    Bools,
    Floats,
    compute_observed_mean,
    compute_observed_median,
    count_observed,
    divide_safely,
)
from core.features.covariates import EffectType
from core.models.structural.design import (
    MIN_YEARS_FOR_FOURIER_TERMS,
    build_regressors,
    select_holiday_regressor,
)
from core.models.structural.level import LevelFit, fit_levels
from core.models.structural.peaks import estimate_month_end_peaks, estimate_peaks
from core.preprocessing.recurrence import RecurrenceCalendar, build_holiday_window_shares
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

BACKFITTING_ROUNDS = 4
# Makes the normal equations solvable. A regressor that never varied gets a huge variance, as it should.
RIDGE_PENALTY = 1e-4
# The standard error of an extrapolated trend, as a fraction of the change that it forecasts.
TREND_UNCERTAINTY = 0.15
# The drift seen in the residuals is within the sample, so it understates that of a forecast.
DRIFT_VARIANCE_FACTOR = 9
UNMODELLED_PEAK_Z_THRESHOLD = 3.5
MIN_STANDARD_ERROR = 0.01
# Residuals with this lag-1 autocorrelation show a wandering level, and divide the reliability by e.
AUTOCORRELATION_SCALE = 0.15


@dataclass(frozen=True, eq=False)
class StructuralEstimate:
    """Each array is series × horizon, on the log scale."""

    means: Floats
    # The standard error of the mean, which excludes the period's own noise.
    standard_errors: Floats
    # The standard error of the average of ``means`` over the horizon, as series × 1.
    level_standard_errors: Floats
    effects: dict[EffectType, Floats]
    # The standard deviation of each series' residuals, as series × 1.
    noise: Floats
    # From 0 to 1, as series × 1. It is near 1 where the residuals are white noise and nothing else.
    reliabilities: Floats


def estimate_structure(panel: Panel, calendars: list[RecurrenceCalendar]) -> StructuralEstimate:
    """Values of ``panel`` that are not positive are treated as missing."""
    history, future = slice(panel.history_length), slice(panel.history_length, None)
    observed_mask = panel.values > 0
    log_values = np.log(np.where(observed_mask, panel.values, 1), dtype=float)
    regressors, effect_types = build_regressors(panel)
    smooth_values = log_values
    if panel.period is Period.WEEK:
        # A holiday window or the yearly season would otherwise absorb a part of each month-end peak.
        smooth_values = log_values - estimate_month_end_peaks(
            panel, np.where(observed_mask, log_values, np.nan), calendars
        )
    if panel.period in (Period.WEEK, Period.MONTH):
        indicators = build_holiday_window_shares(panel)
        if panel.period is Period.MONTH:
            indicators = np.vstack([indicators, *(calendar.codes >= 0 for calendar in calendars)])
            calendars = []
        holiday_regressor = select_holiday_regressor(regressors, smooth_values, observed_mask, indicators)
        regressors = np.dstack([regressors, holiday_regressor])
        effect_types.append(EffectType.HOLIDAY)
    training_regressors = regressors[:, history] * observed_mask[:, :, None]
    gram = training_regressors.transpose(0, 2, 1) @ training_regressors
    inverse_gram = np.linalg.inv(gram + RIDGE_PENALTY * np.eye(gram.shape[1]))
    min_step_length = 7 if panel.period is Period.DAY else 3

    def fit_coefficients(targets: Floats) -> Floats:
        return inverse_gram @ (targets[:, None] @ training_regressors).transpose(0, 2, 1)

    regression = peaks = holiday_peaks = peak_variances = np.zeros(regressors.shape[:2])
    if calendars:
        # If the level were fitted first, a yearly peak at the end of the history would become a step.
        residuals = np.where(
            observed_mask,
            log_values - (regressors[:, history] @ fit_coefficients(smooth_values))[:, :, 0],
            np.nan,
        )
        peaks = estimate_peaks(panel, residuals - compute_observed_median(residuals)[:, None], calendars)[0]
    for _ in range(BACKFITTING_ROUNDS):
        level = fit_levels(
            log_values - (regression + peaks)[:, history], observed_mask, panel.horizon, min_step_length
        )
        coefficients = fit_coefficients(log_values - (level.values + peaks)[:, history])
        regression = (regressors @ coefficients)[:, :, 0]
        residuals = np.where(observed_mask, log_values - (level.values + regression)[:, history], np.nan)
        if calendars:
            peaks, holiday_peaks, peak_variances = estimate_peaks(panel, residuals, calendars)
    residuals -= peaks[:, history]

    parameter_counts = np.einsum("sij,sji->s", inverse_gram, gram) + 1
    degrees_of_freedom = observed_mask.sum(axis=1) - parameter_counts
    variances = divide_safely(np.nansum(residuals**2, axis=1), np.maximum(degrees_of_freedom, 0), np.inf)[
        :, None
    ]
    # With few degrees of freedom the variance is itself uncertain, as in Student's t.
    variances *= 1 + 4 / np.maximum(degrees_of_freedom, 1)[:, None]
    variances = np.minimum(variances, 1e6)
    leverages = ((regressors[:, future] @ inverse_gram) * regressors[:, future]).sum(axis=2)
    is_seasonal_term = np.array([effect_type is EffectType.SEASON for effect_type in effect_types])
    seasons = (regressors @ (coefficients * is_seasonal_term[:, None]))[:, :, 0] + peaks
    sampling_variances = variances / level.observation_counts[:, None] + MIN_STANDARD_ERROR**2
    yearly_seasons = seasons[:, history] - (log_values - smooth_values)
    misfit_variances = _compute_misfit_variances(panel, residuals, variances, level, yearly_seasons)
    # An event that this series' own history does not measure is left to the models that pool series.
    misfit_variances[_build_event_window_mask(panel)[future] & (peaks[:, future] == 0)] = np.inf
    trend_changes = level.values[:, future] - level.values[:, panel.history_length - 1, None]
    shared_squared_errors = (
        sampling_variances
        + level.form_variances
        + peak_variances[:, future]
        + (TREND_UNCERTAINTY * trend_changes) ** 2
        + misfit_variances
    )
    squared_errors = variances * leverages + shared_squared_errors
    # The errors of the seasonal and covariate effects partly cancel over the horizon. The others are taken not to.
    mean_regressors = regressors[:, future].mean(axis=1, keepdims=True)
    mean_leverages = ((mean_regressors @ inverse_gram) * mean_regressors).sum(axis=2)
    level_squared_errors = variances * mean_leverages + shared_squared_errors.mean(axis=1, keepdims=True)
    reliabilities = sampling_variances / (sampling_variances + misfit_variances.mean(axis=1, keepdims=True))
    autocorrelations = np.nansum(residuals[:, 1:] * residuals[:, :-1], axis=1) / (
        np.nansum(residuals**2, axis=1) + 1e-9
    )
    reliabilities *= np.exp(-((np.maximum(autocorrelations, 0)[:, None] / AUTOCORRELATION_SCALE) ** 2))
    # In a shorter history, what looks like a trend may be a yearly season.
    reliabilities *= panel.history_length >= MIN_YEARS_FOR_FOURIER_TERMS * panel.period.periods_per_year

    terms = regressors[:, future] * coefficients.transpose(0, 2, 1)
    effects = {
        EffectType.HOLIDAY: holiday_peaks[:, future],
        EffectType.SEASON: (peaks - holiday_peaks)[:, future],
    }
    for index, effect_type in enumerate(effect_types[1:], 1):
        effects[effect_type] = effects.get(effect_type, 0) + terms[:, :, index]
    means = (level.values + regression + peaks)[:, future]
    return StructuralEstimate(
        means,
        np.sqrt(squared_errors),
        np.sqrt(level_squared_errors),
        effects,
        np.sqrt(variances),
        reliabilities,
    )


def _compute_misfit_variances(
    panel: Panel, residuals: Floats, variances: Floats, level: LevelFit, seasons: Floats
) -> Floats:
    """Return series × horizon: the error to expect from whatever the residuals show that the model lacks."""
    history_length = panel.history_length
    filled = np.nan_to_num(residuals)
    observed_mask = ~np.isnan(residuals)

    # Means of white noise shrink with the window's length. Whatever does not is a drifting level.
    window = int(np.clip(panel.horizon, 3, max(3, history_length // 6)))
    sums, counts = (_sum_trailing_windows(values, window) for values in (filled, observed_mask))
    excess_squares = divide_safely(sums, counts, 0) ** 2 - divide_safely(variances, counts, 0)
    drift = np.maximum(excess_squares.mean(axis=1, keepdims=True), 0)
    current_error = np.maximum(excess_squares[:, -1:] - divide_safely(2 * variances, counts[:, -1:], 0), 0)

    # A large residual a year before may be a seasonal peak that has been seen only once.
    year_length = panel.period.periods_per_year
    lags = year_length + (np.arange(-1, 3) if panel.period.duration_days <= 7 else np.zeros(1, int))
    prior_periods = history_length + np.arange(panel.horizon)[:, None] % year_length - lags
    is_in_history = (prior_periods >= 0) & (prior_periods < history_length)
    prior_squares = (filled[:, prior_periods.clip(0, history_length - 1)] ** 2 * is_in_history).max(axis=2)

    # The part of the residuals that repeats a year later is a season that other models can forecast.
    yearly_products = residuals[:, year_length:] * residuals[:, :-year_length]
    yearly_covariances = np.fmax(compute_observed_mean(yearly_products), 0)[:, None]
    has_unmodelled_season = (
        yearly_covariances * np.sqrt(count_observed(yearly_products))[:, None] > 2 * variances
    )
    # Until each week of the year has been seen three times, one series cannot tell its season from noise.
    has_unmodelled_season |= panel.period is Period.WEEK and history_length < 3 * year_length
    noise_allowances = np.where(has_unmodelled_season, 1, UNMODELLED_PEAK_Z_THRESHOLD**2) * variances
    unmodelled_peaks = np.maximum(prior_squares - noise_allowances, 0)
    # A season that is only partly modelled is confounded with the level, by up to its own size.
    yearly_seasons = _sum_trailing_windows(seasons, 7) / 7 if panel.period is Period.DAY else seasons
    confounding = has_unmodelled_season * yearly_seasons.var(axis=1, keepdims=True)
    return DRIFT_VARIANCE_FACTOR * drift + yearly_covariances + current_error + unmodelled_peaks + confounding


def _sum_trailing_windows(values: Floats, window: int) -> Floats:
    totals = np.pad(values.cumsum(axis=1, dtype=float), ((0, 0), (1, 0)))
    return totals[:, window:] - totals[:, :-window]


def _build_event_window_mask(panel: Panel) -> Bools:
    """Return a mask of the periods that are within three days, or one week, of any event."""
    is_event = np.zeros(len(panel.period_numbers), bool)
    for event in panel.events if panel.period.duration_days <= 7 else ():
        is_event |= panel.build_event_mask(event)
    radius = 3 if panel.period is Period.DAY else 1
    return np.convolve(is_event, np.ones(2 * radius + 1), "same") > 0
