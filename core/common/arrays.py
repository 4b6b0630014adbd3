"""Array type aliases, and the operations on arrays with missing values (NaN) that every layer uses."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Concatenate

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Bools = NDArray[np.bool_]

# A block of this size fits in the CPU cache.
MAX_BLOCK_CELLS = 200_000


def iter_row_blocks(row_count: int, width: int, max_cells: int = MAX_BLOCK_CELLS) -> Iterator[slice]:
    """Yield consecutive row slices of at most ``max_cells`` cells, given ``width`` cells per row.

    A slice has at least one row, except that a ``row_count`` of 0 yields one empty slice.
    """
    rows_per_block = max(1, max_cells // max(width, 1))
    starts = range(0, max(row_count, 1), rows_per_block)
    return (slice(start, min(start + rows_per_block, row_count)) for start in starts)


def apply_blockwise[**Params](
    function: Callable[Concatenate[NDArray, Params], NDArray],
) -> Callable[Concatenate[NDArray, Params], NDArray]:
    """Decorate ``function``, which must treat each row independently, to run on blocks of rows.

    The size of its temporary arrays then does not depend on the number of rows.
    """

    @wraps(function)
    def apply_to_blocks(values: NDArray, /, *args: Params.args, **kwargs: Params.kwargs) -> NDArray:
        if values.size <= MAX_BLOCK_CELLS:
            return function(values, *args, **kwargs)
        result = None
        for rows in iter_row_blocks(len(values), values[0].size):
            block_result = function(values[rows], *args, **kwargs)
            if result is None:
                result = np.empty((len(values), *block_result.shape[1:]), block_result.dtype)
            result[rows] = block_result
        assert result is not None
        return result

    return apply_to_blocks


def has_sales(values: Floats) -> Bools:
    """Return a mask of the ``values`` that are neither zero nor NaN."""
    return (values > 0) | (values < 0)


def has_whole_values(values: Floats) -> Bools:
    """Return whether each row holds only integers and NaN."""
    return ~(values % 1 > 0).any(axis=1)


@apply_blockwise
def count_observed(values: Floats) -> Ints:
    """Count the values that are not NaN along the last axis."""
    return np.count_nonzero(~np.isnan(values), axis=-1)


def sum_observed(values: Floats) -> float:
    """Sum all values that are not NaN, in double precision."""
    total = values.sum(dtype=float)
    return float(np.nansum(values, dtype=float) if np.isnan(total) else total)


def divide_safely(
    numerator: Floats | Ints | np.floating, denominator: Floats | Ints | np.floating, default: float = np.nan
) -> Floats:
    """Return ``numerator / denominator``, with ``default`` where ``denominator`` is zero or NaN."""
    quotient = np.empty(np.broadcast(numerator, denominator).shape, np.result_type(numerator, np.float32))
    # Dividing every element and overwriting the invalid results is several times faster than a masked division.
    with np.errstate(divide="ignore", invalid="ignore"):
        np.divide(numerator, denominator, out=quotient, casting="unsafe")
    is_valid = np.abs(denominator) > 0
    if not np.all(is_valid):
        np.copyto(quotient, default, where=~is_valid)
    return quotient


def compute_observed_mean(values: Floats, axis: int = -1, default: float = np.nan) -> Floats:
    """Return the mean along ``axis``, ignoring NaN. An all-NaN slice gives ``default``, without a warning."""
    is_observed = ~np.isnan(values)
    return divide_safely(np.where(is_observed, values, 0).sum(axis), is_observed.sum(axis), default)


def sum_across_series(values: Floats) -> Floats:
    """Sum ``values`` (series × periods) over the series. A period is NaN if it is NaN in every series."""
    is_observed = ~np.isnan(values)
    return np.where(is_observed.any(axis=0), values.sum(axis=0, dtype=float, where=is_observed), np.nan)


def compute_observed_median(values: Floats) -> Floats:
    """Return the median along the last axis, ignoring NaN.

    This is many times faster than ``np.nanmedian`` on short rows, and does not warn about all-NaN rows.
    """
    sorted_values = np.sort(values, axis=-1)
    observed_counts = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    lower_middle = np.take_along_axis(sorted_values, (observed_counts - 1) // 2, axis=-1)[..., 0]
    upper_middle = np.take_along_axis(sorted_values, observed_counts // 2, axis=-1)[..., 0]
    return (lower_middle + upper_middle) / 2


@apply_blockwise
def fill_forward(values: Floats) -> Floats:
    """Replace each NaN with the previous observed value in its row. Leading NaNs remain."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    observed_columns = np.where(is_missing, 0, np.arange(values.shape[1], dtype=np.int32))
    row_offsets = values.shape[1] * np.arange(len(values))[:, None]
    return values.take(np.maximum.accumulate(observed_columns, axis=1) + row_offsets)


def find_first_indices(codes: Ints, code_count: int) -> Ints:
    """Return the index in ``codes`` at which each code in ``range(code_count)`` first occurs, or -1."""
    first_indices = np.full(code_count, len(codes))
    np.minimum.at(first_indices, codes, np.arange(len(codes)))
    return np.where(first_indices == len(codes), -1, first_indices)


def take_with_default(values: NDArray, indices: Ints, default: object) -> NDArray:
    """Return ``values[indices]``, with ``default`` where the index is -1."""
    return np.append(values, np.array([default], values.dtype))[indices]
