"""Forecasts that cannot fail, for baselines and for series that a model cannot handle."""

import numpy as np

from core.common.arrays import Floats, apply_blockwise, compute_observed_mean, fill_forward


def reshape_by_season_from_end(values: Floats, season_length: int) -> Floats:
    """Reshape series × periods to series × seasonal position × cycles.

    The start is padded with NaN, so that position 0 is that of the first future period.
    """
    padding_length = -values.shape[1] % season_length
    padded = np.pad(values, ((0, 0), (padding_length, 0)), constant_values=np.nan)
    return padded.reshape(len(values), -1, season_length).transpose(0, 2, 1)


def repeat_cycle(cycle: Floats, default_values: Floats, horizon: int) -> Floats:
    """Tile ``cycle`` (series × seasonal position) to series × ``horizon``.

    ``default_values`` has one value per series, which replaces NaN.
    """
    filled_cycle = np.where(np.isnan(cycle), default_values[:, None], cycle)
    return filled_cycle[:, np.arange(horizon) % cycle.shape[1]]


@apply_blockwise
def forecast_seasonal_naive(values: Floats, season_length: int, horizon: int) -> Floats:
    """Repeat the last observation at each seasonal position, or the recent mean if there is none."""
    cycles = reshape_by_season_from_end(values, season_length)
    filled_cycles = fill_forward(cycles.reshape(-1, cycles.shape[2]))
    last_cycle = filled_cycles[:, -1].reshape(len(values), season_length)
    return repeat_cycle(last_cycle, compute_recent_mean(values, season_length), horizon)


@apply_blockwise
def compute_recent_mean(values: Floats, periods: int) -> Floats:
    """Return the mean of the last ``periods`` observed values in each row of ``values``."""
    observed_mask = ~np.isnan(values)
    rank_from_end = np.cumsum(observed_mask[:, ::-1], axis=1, dtype=np.int32)[:, ::-1]
    return compute_observed_mean(np.where(rank_from_end <= periods, values, np.nan))
