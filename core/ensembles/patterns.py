"""Measures how strongly each series shows the patterns that only some models can express."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from core.common.arrays import (
    Floats,
    compute_observed_mean,
    compute_observed_median,
    count_observed,
    divide_safely,
    iter_row_blocks,
)
from core.common.labelled_enum import LabelledEnum
from core.features.covariates import CovariateOptions
from core.features.history import has_yearly_seasonality
from core.features.holidays import build_event_grid
from core.preprocessing.corrections import preprocess_history
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

MAX_YEARS = 3
SUFFICIENT_OBSERVATIONS = 16
MIN_SEASONAL_YEARS = 2.25
# Covariate effects are measured on the latest periods within this many cells, but on at least this many periods.
MAX_COVARIATE_CELLS = 2_000_000
MIN_COVARIATE_PERIODS = 100
# A peak is measured against the median within this many periods, and in multiples of the median change.
PEAK_RADIUS = 3
PEAK_NOISE_RATIO = 3


class Pattern(LabelledEnum):
    TREND = "trend", "trends"
    YEARLY_SEASON = "yearly_season", "yearly seasons"
    COVARIATE_EFFECT = "covariate_effect", "effects of drivers or holidays"
    INTERMITTENCY = "intermittency", "periods without sales"
    SHORT_HISTORY = "short_history", "series with little history"


@dataclass(frozen=True, eq=False)
class PanelStatistics:
    """The only properties of a panel that the selection of Auto's members may depend on."""

    period: Period
    series_count: int
    history_length: int
    observed_count: int
    # Whether last year's values forecast the panel better than its recent means do.
    repeats_yearly: bool
    # For each series, from 0 to 1.
    strengths: dict[Pattern, Floats]
    # Each series' share in an average over the panel. It grows with size, but less than in proportion.
    series_weights: Floats

    @property
    def year_count(self) -> float:
        return self.history_length / self.period.periods_per_year

    @property
    def has_repeated_year(self) -> bool:
        """Whether the history is long enough for a model that must estimate a yearly season."""
        return self.year_count > MIN_SEASONAL_YEARS

    def compute_mean_strength(self, pattern: Pattern) -> float:
        return float(self.strengths[pattern] @ self.series_weights)


def get_panel_statistics(panel: Panel) -> PanelStatistics:
    return panel.memoize_result(PanelStatistics, lambda: _compute_statistics(preprocess_history(panel).panel))


def _compute_statistics(panel: Panel) -> PanelStatistics:
    recent_values = panel.values[:, -MAX_YEARS * panel.period.periods_per_year :]
    trends, seasons, zero_shares, sizes = np.empty((4, panel.series_count))
    for block in iter_row_blocks(*recent_values.shape):
        values = recent_values[block]
        roots = _compute_signed_roots(values)
        trends[block], seasons[block] = _measure_trend_and_season(roots, panel.period)
        seasons[block] = np.maximum(seasons[block], _measure_repeated_peaks(roots, panel.period))
        zero_shares[block] = divide_safely(np.count_nonzero(values == 0, axis=1), count_observed(values), 0)
        sizes[block] = compute_observed_mean(abs(roots), default=0) + 1e-12
    observed_counts = count_observed(panel.values)
    return PanelStatistics(
        period=panel.period,
        series_count=panel.series_count,
        history_length=panel.history_length,
        observed_count=int(observed_counts.sum()),
        repeats_yearly=has_yearly_seasonality(panel),
        strengths={
            Pattern.TREND: trends,
            Pattern.YEARLY_SEASON: seasons,
            Pattern.COVARIATE_EFFECT: _measure_covariate_effects(panel),
            Pattern.INTERMITTENCY: zero_shares,
            Pattern.SHORT_HISTORY: np.maximum(1 - observed_counts / SUFFICIENT_OBSERVATIONS, 0),
        },
        series_weights=sizes / sizes.sum(),
    )


def _compute_signed_roots(values: Floats) -> Floats:
    """The square root keeps a single peak from deciding a correlation."""
    return np.sign(values) * np.sqrt(abs(values))


def _measure_trend_and_season(values: Floats, period: Period) -> tuple[Floats, Floats]:
    """Return the share of variance that a line explains, and the residuals' correlation with a year earlier."""
    periods_per_week = max(1, round(7 / period.duration_days))
    if values.shape[1] >= periods_per_week > 1:
        week_count = values.shape[1] // periods_per_week
        weeks = values[:, -week_count * periods_per_week :].reshape(len(values), week_count, periods_per_week)
        values = compute_observed_mean(weeks)
    times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    times -= compute_observed_mean(times)[:, None]
    slopes = divide_safely(np.nansum(times * values, axis=1), np.nansum(times**2, axis=1), 0)
    residuals = values - slopes[:, None] * times
    year_length = period.periods_per_year // periods_per_week
    correlations, counts = _compute_correlations(residuals[:, year_length:], residuals[:, :-year_length])
    seasons = np.maximum(correlations - 1 / np.sqrt(counts + 1), 0) * (counts > 3) * (year_length > 1)
    return _compute_explained_shares(values, times), seasons


def _measure_repeated_peaks(values: Floats, period: Period) -> Floats:
    """Return the share of the last year's short peaks that the year before also had, if one is far above the noise.

    One such pair is evidence of a season, where a correlation would need many.
    """
    year_length = period.periods_per_year
    values = values[:, -2 * year_length :]
    if period.duration_days < 7 or not 12 <= year_length < values.shape[1]:
        return np.zeros(len(values))
    padded = np.pad(values, ((0, 0), (PEAK_RADIUS, PEAK_RADIUS)), constant_values=np.nan)
    peaks = values - compute_observed_median(sliding_window_view(padded, 2 * PEAK_RADIUS + 1, axis=1))
    noise = compute_observed_median(abs(np.diff(values)))
    pairs = np.nan_to_num([peaks[:, year_length:], peaks[:, :-year_length]])
    shared_peaks = np.maximum(pairs.min(axis=0), 0)
    # Most changes of an intermittent series are zero, and its sales coincide by chance.
    is_significant = (noise > 0) & (shared_peaks.max(axis=1) > PEAK_NOISE_RATIO * noise)
    magnitudes = abs(pairs).max(axis=0)
    return is_significant * divide_safely(
        np.vecdot(shared_peaks, magnitudes), np.vecdot(magnitudes, magnitudes), 0
    )


def _measure_covariate_effects(panel: Panel) -> Floats:
    """Return the largest share of the changes in sales that the changes of one covariate or of holidays explain."""
    max_periods = max(MIN_COVARIATE_PERIODS, MAX_COVARIATE_CELLS // panel.series_count)
    panel = panel.select_recent_history(max_periods)
    lag = panel.period.season_length if panel.period.duration_days < 7 else 1

    def compute_changes(values: Floats) -> Floats:
        history = values[:, : panel.history_length]
        return history[:, lag:] - history[:, :-lag]

    sales_changes = compute_changes(_compute_signed_roots(panel.values))
    grids = [(item.row_indices, item.values) for item in CovariateOptions().prepare_covariates(panel)]
    if panel.events:
        group_indices, event_codes, _ = build_event_grid(panel)
        grids.append((group_indices, np.sign(event_codes)))
    shares = [_compute_explained_shares(sales_changes, compute_changes(grid)[rows]) for rows, grid in grids]
    return np.max([np.zeros(panel.series_count), *shares], axis=0)


def _compute_explained_shares(values: Floats, regressor: Floats) -> Floats:
    """Return each row's R², less twice its expected value by chance."""
    correlations, counts = _compute_correlations(values, regressor)
    return np.maximum(correlations**2 - 2 / (counts + 1), 0)


def _compute_correlations(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return each row's correlation over the cells that both have, and the number of those cells."""
    is_observed = ~(np.isnan(first) | np.isnan(second))
    counts = is_observed.sum(axis=1)

    def centre_values(values: Floats) -> Floats:
        values = np.where(is_observed, values, 0).astype(float)
        return (values - divide_safely(values.sum(axis=1), counts, 0)[:, None]) * is_observed

    first, second = centre_values(first), centre_values(second)
    norms = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
    return divide_safely(np.vecdot(first, second), norms, 0), counts
