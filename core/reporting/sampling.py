"""Samples items with probability proportional to size, to estimate a sum whose terms are slow to compute."""

import numpy as np

from core.common.arrays import Floats, Ints


def sample_by_size(sizes: Floats, sort_keys: Floats, max_count: int) -> tuple[Ints, Floats]:
    """Return at most ``max_count`` indices into the positive ``sizes``, and the weight of each in the estimate.

    An item that is at least as large as the sampling interval is always included, with a weight of 1. The others
    are sampled systematically in the order of ``sort_keys``, which stratifies the sample and makes it repeatable.
    """
    if len(sizes) <= max_count:
        return np.arange(len(sizes)), np.ones(len(sizes))
    descending_indices = np.argsort(-sizes, kind="stable")
    descending_sizes = sizes[descending_indices]
    # Element k is the sampling interval that remains if the k largest items are included with certainty.
    intervals = descending_sizes[::-1].cumsum()[::-1][:max_count] / np.arange(max_count, 0, -1)
    certain_count = int(np.count_nonzero(descending_sizes[: max_count - 1] >= intervals[:-1]))
    interval = intervals[certain_count]

    other_indices = descending_indices[certain_count:]
    other_indices = other_indices[np.argsort(sort_keys[other_indices], kind="stable")]
    positions = interval * (np.arange(max_count - certain_count) + 0.5)
    sampled_indices = other_indices[np.searchsorted(sizes[other_indices].cumsum(), positions)]
    return (
        np.concatenate([descending_indices[:certain_count], sampled_indices]),
        np.concatenate([np.ones(certain_count), interval / sizes[sampled_indices]]),
    )
