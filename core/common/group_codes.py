"""Grouping of rows by the integer codes of their columns."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from core.common.arrays import Ints, find_first_indices


def combine_codes(codes: Iterable[Ints], row_count: int) -> Ints:
    """Return one code per row for its combination of ``codes``, numbered in order of first appearance.

    ``codes`` yields one array of length ``row_count`` per column.
    """
    combined_codes = np.zeros(row_count, np.int64)
    combination_count = 1
    for column_codes in codes:
        cardinality = int(column_codes.max(initial=0)) + 1
        if combination_count * cardinality > 2**62:
            # Renumber the combinations that occur, so that the codes do not overflow int64.
            combined_codes, unique_codes = pd.factorize(combined_codes)
            combination_count = len(unique_codes)
        combined_codes *= cardinality
        combined_codes += column_codes
        combination_count *= cardinality
    if combination_count > 4 * row_count:
        return pd.factorize(combined_codes)[0]
    # With few possible combinations, a lookup table is several times faster than hashing.
    first_rows = find_first_indices(combined_codes, combination_count)
    is_first_row = np.zeros(row_count + 1, bool)
    is_first_row[first_rows] = True
    return (np.cumsum(is_first_row) - 1)[first_rows][combined_codes]


def is_constant_within_groups(values: NDArray, groups: Ints) -> bool:
    """Return whether all rows with the same code in ``groups`` have the same value, ignoring NaN."""
    if values.dtype.kind == "f":
        is_observed = ~np.isnan(values)
        values = values[is_observed]
        groups = groups[is_observed]
    value_by_group = np.zeros(int(groups.max(initial=0)) + 1, values.dtype)
    value_by_group[groups] = values
    return bool((value_by_group[groups] == values).all())
