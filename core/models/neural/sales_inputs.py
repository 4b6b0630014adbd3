"""The network's inputs that come from sales: the series' own, and those of its groups.

Sales are standardised at each origin, so that a steady and an erratic series look alike to the network.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats, Ints, compute_observed_mean, compute_observed_median, divide_safely
from core.features.feature import FeatureRows
from core.features.history import find_same_phase_periods
from core.features.lag_buffer import LagBuffer
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel

MAX_PRIOR_YEARS = 3
# The scale's variance gives this weight to the level's window, and the rest to one that is four times as long.
RECENT_VARIANCE_WEIGHT = 0.8
# The scale is at least this share of the mean absolute sales, and more while there are few observations.
MIN_RELATIVE_SCALE = 0.02
SHORT_HISTORY_RELATIVE_SCALE = 0.3
MAX_LEVEL_TO_SCALE_RATIO = 10


@dataclass(frozen=True, eq=False)
class Standardisation:
    """One centre and scale for each row."""

    centres: Floats
    scales: Floats

    def convert_sales(self, values: Floats) -> Floats:
        return self.convert_difference(values - self.centres)

    def convert_difference(self, differences: Floats) -> Floats:
        return np.arcsinh(differences / self.scales)

    def convert_relative_change(self, changes: Floats) -> Floats:
        return np.arcsinh(changes * self.level_ratios)

    @property
    def level_ratios(self) -> Floats:
        return np.minimum(abs(self.centres) / self.scales, MAX_LEVEL_TO_SCALE_RATIO)


def get_level_window(panel: Panel) -> int:
    """Return the number of periods over which the level is measured: eight short seasons, or half a year or more."""
    period = panel.period
    return 8 * period.season_length if period.duration_days < 7 else max(period.periods_per_year // 2, 12)


class SalesInputs:
    """Holds the running sums of ``values``, which is a block of the series of ``panel``."""

    def __init__(self, panel: Panel, values: Floats) -> None:
        self._panel = panel
        self._window = get_level_window(panel)
        # Squares of large sales would lose the variance to rounding in float32.
        self._offsets = compute_observed_mean(values, default=0)
        self.sales = LagBuffer(values, 0)
        self._squares = LagBuffer((values - self._offsets[:, None]) ** 2, 0)
        self._zeros = LagBuffer(np.where(np.isnan(values), values, values == 0), 0)
        self._missing = LagBuffer(np.isnan(values), 0)
        self._changes, self._seasonal_changes = (
            LagBuffer(_compute_absolute_changes(values, lag), 0) for lag in (1, panel.period.season_length)
        )

    def compute_standardisation(self, rows: FeatureRows) -> Standardisation:
        cells = rows.series_indices, rows.origins
        centres = self.sales.compute_mean(*cells, self._window)
        centres = np.where(np.isnan(centres), np.nan_to_num(self.sales.compute_mean(*cells, None)), centres)
        magnitudes = np.nan_to_num(self.sales.compute_absolute_mean(*cells, None))
        observed_counts = np.minimum(rows.origins, self._window) * (
            1 - self._missing.compute_mean(*cells, self._window)
        )
        variances = (
            RECENT_VARIANCE_WEIGHT * self._compute_variance(rows, self._window)
            + (1 - RECENT_VARIANCE_WEIGHT) * self._compute_variance(rows, 4 * self._window)
            + magnitudes**2
            * (MIN_RELATIVE_SCALE**2 + (SHORT_HISTORY_RELATIVE_SCALE / (1 + observed_counts)) ** 2)
        )
        return Standardisation(centres, (np.sqrt(variances) + 1e-9).astype(np.float32))

    def iter_inputs(self, rows: FeatureRows, standard: Standardisation) -> Iterator[Floats]:
        yield from self._iter_level_inputs(rows, standard)
        yield from self._iter_variability_inputs(rows, standard)
        yield from self._iter_seasonal_inputs(rows, standard)

    def _compute_variance(self, rows: FeatureRows, window: int | None) -> Floats:
        cells = rows.series_indices, rows.origins
        means = self.sales.compute_mean(*cells, window) - self._offsets[rows.series_indices]
        return np.fmax(self._squares.compute_mean(*cells, window) - means**2, 0)

    def _iter_level_inputs(self, rows: FeatureRows, standard: Standardisation) -> Iterator[Floats]:
        cells = rows.series_indices, rows.origins
        period_days = self._panel.period.duration_days
        if period_days < 7:
            lag_count = 14
            windows = [int(seasons * self._panel.period.season_length) for seasons in (0.5, 1, 2, 4, 16, 52)]
        elif period_days == 7:
            lag_count, windows = 8, [2, 4, 8, 13, 52, 104]
        else:
            lag_count, windows = 12, [2, 3, 6, 24, 48]
        for lag in range(1, lag_count + 1):
            yield standard.convert_sales(self.sales.get_lagged_values(*cells, lag))
        for window in windows:
            if window < 2 * self._panel.history_length:
                yield standard.convert_sales(self.sales.compute_mean(*cells, window))

    def _iter_variability_inputs(self, rows: FeatureRows, standard: Standardisation) -> Iterator[Floats]:
        """The factors and offsets bring each input to a range of a few units."""
        cells = rows.series_indices, rows.origins
        for window in (self._window // 4, self._window):
            yield 3 * self._zeros.compute_mean(*cells, window)
            yield 3 * self._missing.compute_mean(*cells, window)
            yield np.log(self._changes.compute_mean(*cells, window) / standard.scales + 0.1)
        yield np.log(self._seasonal_changes.compute_mean(*cells, self._window) / standard.scales + 0.1)
        yield np.log(np.sqrt(self._compute_variance(rows, None)) / standard.scales + 0.1)
        yield np.log(standard.level_ratios + 0.1)
        yield 0.3 * np.log(standard.scales + 0.1)

    def _iter_seasonal_inputs(self, rows: FeatureRows, standard: Standardisation) -> Iterator[Floats]:
        panel = self._panel
        if panel.period.duration_days < 7:
            values = _get_same_phase_values(panel, self.sales, rows.series_indices, rows, 12)
            yield standard.convert_sales(values[:, 0])
            yield standard.convert_sales(compute_observed_mean(values[:, :4]))
            yield standard.convert_sales(compute_observed_median(values[:, :8]))
            level = self.sales.compute_mean(
                rows.series_indices, rows.origins, 12 * panel.period.season_length
            )
            yield standard.convert_difference(compute_observed_mean(values) - level)
        prior_years = _compute_prior_years(panel, self.sales, rows.series_indices, rows)
        differences = prior_years[:, 1:] - prior_years[:, :1]
        if len(prior_years):
            yield from standard.convert_sales(prior_years[0, 1:3])
            yield from standard.convert_difference(differences[0])
            yield np.isnan(prior_years[0, 0])
        if len(prior_years) > 1:
            yield from standard.convert_difference(compute_observed_mean(differences[1:], axis=0))


class GroupInputs:
    """The sales of each series' group at one level, which show a shared movement with less noise than its own."""

    def __init__(self, panel: Panel, level: Level) -> None:
        self._panel = panel
        self._group_indices = level.group_indices
        # Each series counts by the root of its size. Dividing by the weights of the observed ones ignores launches.
        roots = np.sqrt(compute_observed_mean(abs(panel.values), default=0))[:, None] + 1e-9
        observed_roots = np.where(np.isnan(panel.values), panel.values, roots)
        index = divide_safely(level.sum_by_group(panel.values / roots), level.sum_by_group(observed_roots))
        self._index = LagBuffer(index, 0)

    def iter_inputs(self, rows: FeatureRows, standard: Standardisation) -> Iterator[Floats]:
        panel = self._panel
        groups = self._group_indices[rows.series_indices + rows.series_offset]
        window = get_level_window(panel)
        level = self._index.compute_mean(groups, rows.origins, window)

        def convert_ratio(values: Floats, reference: Floats) -> Floats:
            return standard.convert_relative_change(1.5 * (divide_safely(values, reference) - 1))

        for short_window in (1, window // 8 + 1, window // 3):
            yield convert_ratio(self._index.compute_mean(groups, rows.origins, short_window), level)
        if panel.period.duration_days < 7:
            values = _get_same_phase_values(panel, self._index, groups, rows, 8)
            yield convert_ratio(compute_observed_mean(values), level)
        prior_years = _compute_prior_years(panel, self._index, groups, rows)
        if len(prior_years):
            yield from compute_observed_mean(convert_ratio(prior_years[:, 1:], prior_years[:, :1]), axis=0)


def _compute_absolute_changes(values: Floats, lag: int) -> Floats:
    changes = np.full_like(values, np.nan)
    changes[:, lag:] = abs(values[:, lag:] - values[:, :-lag])
    return changes


def _get_same_phase_values(
    panel: Panel, buffer: LagBuffer, indices: Ints, rows: FeatureRows, season_count: int
) -> Floats:
    """Return rows × ``season_count``: the latest values on the target's weekday or hour."""
    season_length = panel.period.season_length
    origins = find_same_phase_periods(rows, season_length) + 1
    return buffer.get_window_values(indices, origins, season_count, season_length)


def _compute_prior_years(panel: Panel, buffer: LagBuffer, indices: Ints, rows: FeatureRows) -> Floats:
    """Return years × 4 × rows: the level at the origin, the target, the mean around it, and the recent mean."""
    year_length = panel.period.periods_per_year
    spare_length = panel.history_length - max(3, year_length // 8) - 1
    year_count = min(MAX_PRIOR_YEARS, spare_length // year_length) if year_length > 1 else 0
    radius = 3 if panel.period.duration_days < 7 else 1
    window = get_level_window(panel)
    years = np.empty((max(year_count, 0), 4, len(indices)), np.float32)
    for year in range(year_count):
        targets = find_same_phase_periods(rows, year_length) - year * year_length
        origins = np.maximum(rows.origins - (rows.target_periods - targets), 0)
        years[year] = (
            buffer.compute_mean(indices, origins, window),
            buffer.get_values(indices, targets),
            buffer.compute_mean(indices, np.clip(targets + radius + 1, 0, rows.origins), 2 * radius + 1),
            buffer.compute_mean(indices, origins, window // 4),
        )
    return years
