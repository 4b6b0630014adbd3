"""Makes the interval of a total consistent with the intervals of its parts."""

import numpy as np

from core.common.arrays import Floats, Ints
from core.timeseries.hierarchy import Level


def find_parent_indices(level: Level, part_level: Level | None) -> Ints | None:
    """Return the group of ``level`` that contains each group of ``part_level``, or each series if that is None.

    The result is None unless ``part_level`` is strictly finer than ``level`` and nested in it.
    """
    if part_level is None:
        return level.group_indices
    parent_indices = level.group_indices[part_level.first_series_indices]
    is_nested = np.array_equal(parent_indices[part_level.group_indices], level.group_indices)
    return parent_indices if is_nested and part_level.group_count > level.group_count else None


def clip_to_part_bounds(
    bounds: dict[str, Floats],
    part_bounds: dict[str, Floats],
    part_forecast: Floats,
    parent_indices: Ints,
    quantiles: dict[str, float],
) -> dict[str, Floats]:
    """Return ``bounds``, each at least as far from the forecast as the widest part's, and at most their sum.

    The limits correspond to errors that do not cancel, and to perfectly correlated errors. The sum is no limit for
    several intermittent parts, whose lower bounds are all zero. ``quantiles`` must include "lower_80".
    """
    order = np.argsort(parent_indices, kind="stable")
    part_counts = np.bincount(parent_indices)
    group_starts = part_counts.cumsum() - part_counts

    def reduce_by_group(operation: np.ufunc, values: Floats) -> Floats:
        return operation.reduceat(values[order].astype(float), group_starts)

    forecast = reduce_by_group(np.add, part_forecast)
    has_max_width = (reduce_by_group(np.add, part_bounds["lower_80"]) > 0) | (part_counts == 1)[:, None]
    clipped_bounds = {}
    for name, bound in bounds.items():
        sign = -1 if quantiles[name] < 0.5 else 1
        part_widths = sign * (part_bounds[name] - part_forecast)
        max_widths = np.where(has_max_width, reduce_by_group(np.add, part_widths), np.inf)
        widths = np.clip(sign * (bound - forecast), reduce_by_group(np.maximum, part_widths), max_widths)
        clipped_bound = forecast + sign * widths
        # Rounding must not take a bound of zero below zero.
        is_nonnegative = (bound >= 0) & (reduce_by_group(np.minimum, part_bounds[name]) >= 0)
        clipped_bounds[name] = np.where(is_nonnegative, np.maximum(clipped_bound, 0), clipped_bound)
    return clipped_bounds
