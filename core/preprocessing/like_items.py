"""Forecasts series that have no history from the forecasts of similar series."""

from dataclasses import replace

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, divide_safely
from core.timeseries.panel import Panel


def append_like_items(panel: Panel, donors: Ints, keys: pd.DataFrame) -> Panel:
    """Append a series for each row of ``keys``, with the covariates of its series in ``donors`` and no actuals."""
    extended_panel = panel.select_series(np.append(np.arange(panel.series_count), donors))
    extended_panel.values[panel.series_count :] = np.nan
    return replace(extended_panel, keys=pd.concat([panel.keys, keys], ignore_index=True))


def forecast_from_peers(panel: Panel, forecast: Floats, donors: Bools) -> Floats:
    """Return new series × horizon: the median ``forecast`` of each new series' peers in the mask ``donors``.

    The peers are the donors that share a label with it, such as the same item in other stores. Label columns
    are tried in order of increasing within-group variance, and the final fallback is all donors.
    """
    assert panel.new_series_mask is not None
    log_volumes = np.log1p(np.abs(forecast).mean(axis=1))
    groupings = [pd.factorize(column)[0] for _, column in panel.labels.items()]
    groupings.sort(
        key=lambda group_indices: _compute_within_group_variance(log_volumes, group_indices, donors)
    )
    groupings.append(np.zeros(panel.series_count, int))
    new_series_indices = np.flatnonzero(panel.new_series_mask)
    peer_forecasts = np.zeros((len(new_series_indices), panel.horizon), np.float32)
    median_cache: dict[tuple[int, int], Floats | None] = {}
    for row, series_index in enumerate(new_series_indices):
        for grouping_index, group_indices in enumerate(groupings):
            cache_key = (grouping_index, group_indices[series_index])
            if cache_key not in median_cache:
                is_peer = donors & (group_indices == group_indices[series_index])
                median_cache[cache_key] = np.median(forecast[is_peer], axis=0) if is_peer.any() else None
            if median_cache[cache_key] is not None:
                peer_forecasts[row] = median_cache[cache_key]
                break
    return peer_forecasts


def _compute_within_group_variance(values: Floats, group_indices: Ints, donor_mask: Bools) -> float:
    """Return the pooled within-group variance of the donors' ``values``.

    If no group has two donors, the variance is undefined, and a large penalty ranks the grouping last.
    """
    donor_groups = group_indices[donor_mask]
    donor_counts = np.bincount(donor_groups, minlength=group_indices.max() + 1)
    group_sums = np.bincount(donor_groups, weights=values[donor_mask], minlength=len(donor_counts))
    group_means = divide_safely(group_sums, donor_counts)
    sum_of_squares = ((values - group_means[group_indices])[donor_mask] ** 2).sum()
    degrees_of_freedom = max(donor_mask.sum() - np.count_nonzero(donor_counts), 1e-9)
    penalty = 1e9 if donor_counts.max() < 2 else 0.0
    return float(sum_of_squares / degrees_of_freedom + penalty)
