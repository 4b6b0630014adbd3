"""Nested and crossed groupings of series by their key columns and static features."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints, find_first_indices
from core.common.group_codes import combine_codes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_GROUPING_COLUMNS = 8
MAX_CROSSED_COLUMNS = 3
MAX_LEVELS = 24
MAX_UNSPLIT_CELLS = 8_000_000


@dataclass(frozen=True, eq=False)
class Level:
    """A grouping of the series by ``columns``. The level with no columns is the total."""

    columns: tuple[str, ...]
    # The group index of each series.
    group_indices: Ints

    @classmethod
    def build_from_labels(cls, labels: pd.DataFrame, columns: tuple[str, ...]) -> Level:
        """Group the rows of ``labels``, one per series, by ``columns``. Missing labels form their own group."""
        codes = (pd.factorize(labels[column], use_na_sentinel=False)[0] for column in columns)
        return cls(columns, combine_codes(codes, len(labels)))

    @cached_property
    def group_count(self) -> int:
        return int(self.group_indices.max()) + 1

    @cached_property
    def first_series_indices(self) -> Ints:
        """The index of the first series in each group."""
        return find_first_indices(self.group_indices, self.group_count)

    @cached_property
    def summing_matrix(self) -> csr_array:
        """A groups × series matrix that is 1 where the series belongs to the group."""
        from scipy.sparse import csr_array

        series_count = len(self.group_indices)
        coordinates = (self.group_indices, np.arange(series_count))
        return csr_array((np.ones(series_count, np.float32), coordinates))

    @property
    def title(self) -> str:
        return " × ".join(self.columns) or "total"

    def format_group_names(self, labels: pd.DataFrame, groups: list[int] | slice = slice(None)) -> list[str]:
        return format_row_names(labels[list(self.columns)].iloc[self.first_series_indices[groups]])

    def sum_by_group(self, values: Floats) -> Floats:
        """Sum ``values`` (series × periods) to groups × periods. A sum is NaN if all of its terms are NaN."""
        return apply_summing_matrix(self.summing_matrix, values)


def build_summing_matrix(levels: Sequence[Level]) -> csr_array:
    """Stack the summing matrices of ``levels``, giving one row per group of every level."""
    from scipy.sparse import vstack

    return vstack([level.summing_matrix for level in levels], format="csr")


def apply_summing_matrix(matrix: csr_array, values: Floats) -> Floats:
    """Return ``matrix @ values``, ignoring NaN. A sum is NaN if all of its terms are NaN."""
    if values.size > MAX_UNSPLIT_CELLS and values.ndim == 2 and values.shape[1] > 1:
        # The masks and copies below would take several times the size of a large history.
        halves = np.array_split(values, 2, axis=1)
        return np.hstack([apply_summing_matrix(matrix, half) for half in halves])
    is_missing = np.isnan(values)
    if not is_missing.any():
        return matrix @ values
    has_observations = matrix @ ~is_missing > 0
    return np.where(has_observations, matrix @ np.where(is_missing, 0, values), np.nan)


@dataclass(frozen=True)
class Selection:
    """Group ``row`` of the level with ``columns``, or series ``row`` if ``columns`` is None.

    If ``row`` is None, the selection is the total.
    """

    columns: tuple[str, ...] | None = None
    row: int | None = None


@dataclass(frozen=True)
class SelectionKey:
    """Identifies a ``Selection`` by labels instead of a row, so that it stays valid when the series change."""

    columns: tuple[str, ...] | None = None
    # One label for each of ``columns`` or, for a series, for each key column. None selects the total.
    labels: tuple[str, ...] | None = None


def build_levels(labels: pd.DataFrame) -> tuple[Level, ...]:
    """Return up to ``MAX_LEVELS`` distinct groupings that are coarser than the series, coarsest first."""
    series_count = len(labels)
    cardinalities = labels.nunique(dropna=False)
    is_groupable = (cardinalities > 1) & (cardinalities < series_count)
    grouping_columns = cardinalities[is_groupable].sort_values(kind="stable").index[:MAX_GROUPING_COLUMNS]
    levels_by_partition: dict[bytes, Level] = {}
    for column_count in range(MAX_CROSSED_COLUMNS + 1):
        for columns in combinations(grouping_columns, column_count):
            if len(levels_by_partition) >= MAX_LEVELS:
                break
            level = Level.build_from_labels(labels, columns)
            if level.group_count < series_count:
                levels_by_partition.setdefault(level.group_indices.tobytes(), level)
    return tuple(sorted(levels_by_partition.values(), key=lambda level: level.group_count))


def format_row_names(labels: pd.DataFrame) -> list[str]:
    """Return a display name for each row of ``labels``, such as "store 1 · tea"."""
    if labels.columns.empty:
        return ["All sales"] * len(labels)
    columns = (_format_labels(name, column) for name, column in labels.fillna("").items())
    return reduce(lambda names, column: names + " · " + column, columns).tolist()


def _format_labels(column_name: Hashable, labels: pd.Series) -> pd.Series:
    """Prefix ``column_name`` to the labels that are ambiguous alone: numbers, single letters and blanks."""
    is_ambiguous = labels.str.fullmatch(r"\d*|[A-Za-z]")
    return labels.where(~is_ambiguous, f"{column_name} " + labels.replace("", "(blank)"))
