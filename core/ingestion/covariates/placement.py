"""Maps the rows of a table to the panel's series and periods."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, divide_safely, find_first_indices
from core.ingestion.tables.column import Column
from core.timeseries.panel import Covariate


@dataclass(frozen=True, eq=False)
class GridPlacement:
    """A grid of series groups × time slots, at the granularity of one table.

    Each table row has a group and a slot. Each series reads one group, and each period reads one slot.
    An index of -1 means no match.
    """

    row_group_indices: Ints
    row_slot_indices: Ints
    series_group_indices: Ints
    period_slot_indices: Ints

    @property
    def shape(self) -> tuple[int, int]:
        """The grid's shape, including an extra last row and column that the index -1 selects."""
        return int(self.series_group_indices.max()) + 2, int(self.period_slot_indices.max()) + 2

    def _locate_rows(self, row_mask: Bools) -> tuple[Bools, Ints]:
        """Return a mask of the rows in ``row_mask`` that lie on the grid, and their flat cell indices."""
        group_count, slot_count = self.shape
        on_grid = row_mask & (self.row_group_indices >= 0) & (self.row_group_indices < group_count - 1)
        on_grid &= (self.row_slot_indices >= 0) & (self.row_slot_indices < slot_count - 1)
        cell_indices = (
            self.row_group_indices[on_grid].astype(np.int64) * slot_count + self.row_slot_indices[on_grid]
        )
        return on_grid, cell_indices

    def compute_means(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Average the rows of each cell, so that a repeated key never multiplies a value."""
        on_grid, cell_indices = self._locate_rows(~np.isnan(values))
        cell_count = np.prod(self.shape)
        row_weights = None if weights is None else weights[on_grid]
        sums = np.bincount(
            cell_indices,
            values[on_grid] if row_weights is None else values[on_grid] * row_weights,
            cell_count,
        )
        means = divide_safely(sums, np.bincount(cell_indices, row_weights, cell_count))
        return means.astype(float, copy=False).reshape(self.shape)

    def build_covariate(
        self, name: str, column: Column, numbers: Floats | None, *, is_known_future: bool
    ) -> Covariate:
        """``numbers`` is None for a text column, in which case each cell takes its first row's label."""
        labels: tuple[str, ...] = ()
        if numbers is None:
            values, labels = self._encode_labels(column)
        else:
            values = self.compute_means(numbers)
        return Covariate(
            name=name,
            values=values,
            row_indices=self.series_group_indices,
            column_indices=self.period_slot_indices,
            is_known_future=is_known_future,
            labels=labels,
        )

    def _encode_labels(self, column: Column) -> tuple[Floats, tuple[str, ...]]:
        """Return a grid of indices into the labels, and the labels."""
        on_grid, cell_indices = self._locate_rows(column.filled_row_mask)
        # Sorting makes a label's index independent of the row order.
        label_indices, normalized_labels = pd.factorize(column.normalized_texts, sort=True)
        labels = tuple(column.distinct_texts[find_first_indices(label_indices, len(normalized_labels))])
        grid = np.full(np.prod(self.shape), np.nan, np.float32)
        # The last assignment to a cell remains, so the rows are assigned in reverse.
        grid[cell_indices[::-1]] = label_indices[column.codes[on_grid]][::-1]
        return grid.reshape(self.shape), labels

    def find_unmatched_cells(self, expected_mask: Bools) -> Bools:
        """Return the cells of ``expected_mask`` (series × periods) for which the table has no row."""
        is_empty = np.ones(self.shape, bool)
        is_empty.ravel()[self._locate_rows(np.ones(len(self.row_group_indices), bool))[1]] = False
        slot_indices = self.period_slot_indices[: expected_mask.shape[1]]
        return expected_mask & is_empty[self.series_group_indices].take(slot_indices, axis=1)
