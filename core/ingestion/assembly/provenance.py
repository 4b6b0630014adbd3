"""Maps a panel's series and periods back to their source rows."""

from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Ints, find_first_indices
from core.common.notices import MAX_LOCATIONS
from core.ingestion.tables.table import Table


@dataclass(frozen=True, eq=False)
class RowProvenance:
    # The table has no columns; only its file names and row numbers are retained.
    table: Table
    # The series of each row, or -1 if that series is excluded.
    series_indices: Ints
    # The period of each row. It is None for a wide table.
    period_indices: Ints | None

    def locate_cells(self, cell_mask: Bools) -> tuple[str, ...]:
        """Return the source locations of the cells in ``cell_mask``, which is series × periods."""
        if self.period_indices is None:
            return self.locate_series(np.asarray(cell_mask.any(axis=1)))
        panel_rows = np.flatnonzero(
            (self.series_indices >= 0)
            & (self.period_indices >= 0)
            & (self.period_indices < cell_mask.shape[1])
        )
        is_selected = cell_mask[self.series_indices[panel_rows], self.period_indices[panel_rows]]
        return self.table.format_row_locations(panel_rows[is_selected])

    def locate_series(self, series_mask: Bools) -> tuple[str, ...]:
        """Return the source location of the first row of each series in ``series_mask``."""
        panel_rows = np.flatnonzero(self.series_indices >= 0)
        first_indices = find_first_indices(self.series_indices[panel_rows], len(series_mask))[series_mask]
        return self.table.format_row_locations(panel_rows[first_indices[first_indices >= 0][:MAX_LOCATIONS]])

    def select_series(self, series_mask: Bools) -> RowProvenance:
        new_indices = np.where(series_mask, np.cumsum(series_mask) - 1, -1)
        return replace(self, series_indices=new_indices[self.series_indices])
