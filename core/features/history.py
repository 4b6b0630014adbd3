"""Features computed from a series' history. Each reads only the sales before its row's origin."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from core.common.arrays import Floats, Ints, compute_observed_mean, compute_observed_median
from core.features.covariates import EffectType
from core.features.feature import Feature, FeatureRows, FeatureUnit
from core.features.lag_buffer import LagBuffer, compute_trailing_means
from core.features.options import FeatureOptions
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

MAX_LOOKBACK_YEARS = 3
# A panel counts as intermittent above this share of zeros.
INTERMITTENT_SHARE = 0.3
DEFAULT_ROLLING_WINDOWS = {
    Period.HOUR: (3, 24, 168),
    Period.DAY: (3, 7, 28, 91),
    Period.WEEK: (3, 8, 26, 52),
    Period.FORTNIGHT: (2, 6, 26),
    Period.FOUR_WEEKS: (3, 6, 13),
    Period.MONTH: (3, 6, 12),
    Period.FISCAL: (3, 6, 12),
    Period.QUARTER: (2, 4),
    Period.YEAR: (2, 4),
}


def _compute_observed_std(values: Floats) -> Floats:
    return np.sqrt(compute_observed_mean((values - compute_observed_mean(values)[:, None]) ** 2))


# Each function reduces rows × window values to one value per row. Rolling means come from LagBuffer instead.
_STATISTIC_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "median": compute_observed_median,
    "min": partial(np.fmin.reduce, axis=1),
    "max": partial(np.fmax.reduce, axis=1),
    "std": _compute_observed_std,
}


class HistoryFeatureBuilder:
    """Computes lag, rolling and seasonal features, and the anchor and scale that normalise them."""

    def __init__(self, panel: Panel, options: FeatureOptions) -> None:
        self._options = options
        self._period = panel.period
        self._history_length = panel.history_length
        self._default_windows = DEFAULT_ROLLING_WINDOWS[panel.period]
        self._windows = self._default_windows if options.windows is None else options.windows
        self._lags = _choose_default_lags(panel) if options.lags is None else options.lags
        periods_per_year = panel.period.periods_per_year
        self._lookback_years = min(MAX_LOOKBACK_YEARS, (panel.history_length - 2) // periods_per_year)
        self.uses_prior_year_anchor = options.history and options.seasonal and has_yearly_seasonality(panel)
        # The first year has no prior year to anchor on, so it provides no training rows.
        self.first_origin = periods_per_year + 1 if self.uses_prior_year_anchor else int(options.history)

    def compute_scale(self, past: LagBuffer, rows: FeatureRows) -> Floats:
        """Return the recent mean of absolute sales, but at least a tenth of their mean over all earlier periods.

        The lower bound keeps the scale positive for a series without recent sales.
        """
        origins, window = self._get_level_window(rows)
        return np.fmax(
            past.compute_absolute_mean(rows.series_indices, origins, window),
            0.1 * past.compute_absolute_mean(rows.series_indices, origins, window=None),
        )

    def compute_recent_mean(self, past: LagBuffer, rows: FeatureRows) -> Floats:
        """Return the recent mean. If it is missing, use the mean of all earlier periods, and then zero."""
        origins, window = self._get_level_window(rows)
        recent_mean = past.compute_mean(rows.series_indices, origins, window)
        expanding_mean = np.nan_to_num(past.compute_mean(rows.series_indices, origins, window=None))
        return np.where(np.isnan(recent_mean), expanding_mean, recent_mean)

    def compute_anchor(self, past: LagBuffer, rows: FeatureRows) -> Floats:
        """Return the value that a model's output is added to.

        It is the prior-year value if ``uses_prior_year_anchor`` and that is observed, otherwise the recent mean.
        """
        recent_mean = self.compute_recent_mean(past, rows)
        if not self.uses_prior_year_anchor:
            return recent_mean
        prior_year_periods = find_same_phase_periods(rows, self._period.periods_per_year)
        prior_year_values = past.get_values(rows.series_indices, prior_year_periods)
        return np.where(np.isnan(prior_year_values), recent_mean, prior_year_values)

    def iter_features(self, past: LagBuffer, rows: FeatureRows) -> Iterator[Feature]:
        if self._options.history:
            yield from self._iter_level_features(past, rows)
            yield from self._iter_rolling_statistics(past, rows)
            yield from self._iter_seasonal_features(past, rows)

    def _get_level_window(self, rows: FeatureRows) -> tuple[Ints, int | None]:
        """Return the origins and window length over which the level is measured.

        Without history features, a series has one level, which is measured over the whole history.
        """
        if self._options.history:
            return rows.origins, self._default_windows[-1]
        return np.full_like(rows.origins, self._history_length), None

    def _iter_level_features(self, buffer: LagBuffer, rows: FeatureRows) -> Iterator[Feature]:
        """Yield the lags and the rolling, exponentially weighted and expanding means."""
        anchor = self.compute_anchor(buffer, rows)
        series_indices = rows.series_indices
        season_length = self._period.season_length

        def compute_level(statistic: Callable[[Ints], Floats]) -> Floats:
            """Return ``statistic`` at the origins or, with a prior-year anchor, anchor + its yearly change."""
            values = statistic(rows.origins)
            if not self.uses_prior_year_anchor:
                return values
            prior_year_values = statistic(rows.origins - self._period.periods_per_year)
            return np.where(np.isnan(prior_year_values), values, anchor + values - prior_year_values)

        for lag in self._lags:
            if season_length == 1 or lag % season_length != 0:
                statistic = partial(buffer.get_lagged_values, series_indices, lag=lag)
                yield _build_level_feature(f"lag {lag}", compute_level(statistic), family="lags")
            else:
                # A seasonal lag counts from the target, so that a direct model also gets the same weekday or week.
                values = buffer.get_values(series_indices, find_same_phase_periods(rows, lag))
                yield _build_seasonal_feature(f"lag {lag}", values, family="lags")
        if "mean" in self._options.statistics:
            for window in self._windows:
                statistic = partial(buffer.compute_mean, series_indices, window=window)
                name = f"mean of last {window}"
                yield _build_level_feature(name, compute_level(statistic), family="rolling mean")
        for smoothing_rate in self._options.ewm:
            statistic = partial(buffer.compute_ewm, series_indices, smoothing_rate=smoothing_rate)
            yield _build_level_feature(f"EWM {smoothing_rate:g}", compute_level(statistic), family="EWM")
        if self._options.expanding:
            values = buffer.compute_mean(series_indices, rows.origins, window=None)
            yield _build_level_feature("expanding mean", values, family="expanding mean")
        if self.uses_prior_year_anchor:
            for window in (self._default_windows[0], self._default_windows[-1]):
                values = buffer.compute_mean(series_indices, rows.origins, window)
                yield _build_level_feature(f"level of last {window}", values, family="earlier seasons")

    def _iter_rolling_statistics(self, buffer: LagBuffer, rows: FeatureRows) -> Iterator[Feature]:
        """Yield each selected statistic except the mean, for each window."""
        statistic_names = [name for name in self._options.statistics if name != "mean"]
        if not statistic_names:
            return
        for window in self._windows:
            window_values = buffer.get_window_values(rows.series_indices, rows.origins, window)
            for name in statistic_names:
                yield Feature(
                    name=f"{name} of last {window}",
                    family=f"rolling {name}",
                    effect_type=EffectType.LEVEL,
                    values=_STATISTIC_FUNCTIONS[name](window_values),
                    unit=FeatureUnit.SPREAD if name == "std" else FeatureUnit.SALES,
                )

    def _iter_seasonal_features(self, buffer: LagBuffer, rows: FeatureRows) -> Iterator[Feature]:
        season_length = self._period.season_length
        if self._options.holt_winters:
            forecast = buffer.forecast_holt_winters(
                rows.series_indices,
                rows.origins,
                same_phase_periods=find_same_phase_periods(rows, season_length),
                season_length=season_length,
            )
            yield _build_seasonal_feature("Holt-Winters fit", forecast, family="Holt-Winters fit")
        if not self._options.seasonal:
            return
        if season_length > 1:
            same_phase_values = buffer.get_window_values(
                rows.series_indices,
                origins=find_same_phase_periods(rows, season_length) + 1,
                window=4,
                stride=season_length,
            )
            yield _build_seasonal_feature("a season ago", same_phase_values[:, 0])
            yield _build_seasonal_feature("mean of 4 seasons", compute_observed_mean(same_phase_values))
        if self._lookback_years >= 1 and self._period.periods_per_year > 4:
            yield from self._iter_prior_year_features(buffer, rows)

    def _iter_prior_year_features(self, buffer: LagBuffer, rows: FeatureRows) -> Iterator[Feature]:
        """Yield features based on the median over prior years, so that one anomalous year is not repeated."""
        series_indices = rows.series_indices
        periods_per_year = self._period.periods_per_year
        year_offsets = periods_per_year * np.arange(self._lookback_years)[:, None]
        # The prior-year arrays are years × rows.
        prior_year_periods = find_same_phase_periods(rows, periods_per_year) - year_offsets
        centred_window = self._default_windows[0]
        centred_means = buffer.compute_mean(
            series_indices,
            origins=np.minimum(prior_year_periods + 1 + centred_window // 2, rows.origins),
            window=centred_window,
        )
        if self.uses_prior_year_anchor:
            median = compute_observed_median(centred_means.T)
            yield _build_seasonal_feature("around this time of year", median)
            return
        for window, prior_year_values in (
            (self._default_windows[1], buffer.get_values(series_indices, prior_year_periods)),
            (self._default_windows[-1], centred_means),
        ):
            recent_mean = buffer.compute_mean(series_indices, rows.origins, window)
            prior_year_means = buffer.compute_mean(
                series_indices, rows.origins - periods_per_year - year_offsets, window
            )
            median_change = compute_observed_median((prior_year_values - prior_year_means).T)
            name = f"mean of last {window}, plus the usual change"
            yield _build_seasonal_feature(name, recent_mean + median_change)


def _build_level_feature(name: str, values: Floats, family: str) -> Feature:
    return Feature(name, family, EffectType.LEVEL, values, unit=FeatureUnit.SALES)


def _build_seasonal_feature(name: str, values: Floats, family: str = "earlier seasons") -> Feature:
    return Feature(name, family, EffectType.SEASON, values, unit=FeatureUnit.SALES)


def _choose_default_lags(panel: Panel) -> tuple[int, ...]:
    # A recursive forecast feeds back smooth means, which do not resemble the 0s and 1s of intermittent series.
    return () if is_intermittent(panel) else (1, 2)


def find_same_phase_periods(rows: FeatureRows, cycle_length: int) -> Ints:
    """Return the last period before each origin that precedes the target by a multiple of ``cycle_length``."""
    return rows.target_periods - cycle_length * ((rows.target_periods - rows.origins) // cycle_length + 1)


def has_yearly_seasonality(panel: Panel) -> bool:
    """Return whether the prior-year value has had a lower absolute error than the trailing one-year mean.

    The result is false unless the panel's season is the year, as it is for weekly and longer periods.
    """
    year_length = panel.period.periods_per_year
    if panel.period.season_length != year_length or year_length == 1:
        return False
    if panel.history_length < year_length + max(2, year_length // 8):
        return False
    trailing_means = compute_trailing_means(panel.values, year_length)[:, year_length:-1]
    prior_year_values = panel.values[:, :-year_length]
    actuals = panel.values[:, year_length:]
    prior_year_error = np.nansum(abs(actuals - prior_year_values))
    # Adding 0 * prior_year_values propagates their NaNs, so that both errors cover the same cells.
    trailing_mean_error = np.nansum(abs(actuals - trailing_means) + 0 * prior_year_values)
    return bool(prior_year_error < trailing_mean_error)


def is_intermittent(panel: Panel) -> bool:
    return bool(
        np.count_nonzero(panel.values == 0) > INTERMITTENT_SHARE * np.count_nonzero(~np.isnan(panel.values))
    )
