"""Combines the rows of files that arrived in an update with the earlier rows for the same periods."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from core.common.arrays import Bools, Ints
from core.common.group_codes import combine_codes
from core.ingestion.config import FileUpdate
from core.ingestion.reshaping.stacking import FILE_COLUMN_NAME, MIN_REEXPORT_FRACTION, stack_tables
from core.ingestion.tables.table import Table
from core.timeseries.dates import Dates


@dataclass(frozen=True)
class UpdateOrder:
    updates: tuple[FileUpdate, ...]
    paths_by_table: dict[str, Path]

    def get_rank(self, table_name: str) -> int:
        """Return 0 for one of the project's first files, 1 for one of its first update, and so on."""
        path = self.paths_by_table[table_name]
        return max((rank for rank, update in enumerate(self.updates, 1) if path in update.paths), default=0)

    def compute_row_ranks(self, table: Table) -> Ints:
        """``table`` must be stacked."""
        return np.array(list(map(self.get_rank, table.stacked_file_names)))[table.row_file_indices]

    def find_closed_rows(self, table: Table, dates: Dates) -> Bools:
        """Mark the rows that an update brought for a period that was already history."""
        if not (self.updates and table.stacked_file_names):
            return np.zeros(len(table), bool)
        stops = np.array(["0001", *(update.closed_until for update in self.updates)], "datetime64[s]")
        return dates < stops[self.compute_row_ranks(table)]

    def resolve_closed_rows(
        self, table: Table, dates: Dates, series_codes: Ints, cell_codes: Ints, content_codes: Ints
    ) -> tuple[Bools, Bools]:
        """Return masks of the rows to drop, and of the late rows that are added to earlier ones.

        Rows for one series share ``series_codes``, those for one series and date ``cell_codes``, and
        identical rows share ``content_codes``.
        """
        ranks = self.compute_row_ranks(table)
        is_closed = self.find_closed_rows(table, dates)
        is_dropped, is_late = np.zeros((2, len(table)), bool)
        for rank, update in enumerate(self.updates, 1):
            is_restating = is_closed & (ranks == rank)
            is_earlier = (ranks < rank) & ~is_dropped
            if update.policy == "keep":
                is_dropped |= is_restating
            elif update.policy == "replace":
                is_replaced = is_earlier & np.isin(cell_codes, cell_codes[is_restating])
                if is_restating.any():
                    is_covered = is_earlier & (dates >= dates[is_restating].min())
                    is_covered &= np.isin(series_codes, series_codes[is_restating])
                    is_covered &= dates <= dates[ranks == rank].max()
                    # A new export of the same dates also removes the rows that it no longer has.
                    if is_replaced.sum() >= MIN_REEXPORT_FRACTION * is_covered.sum():
                        is_replaced |= is_covered
                is_dropped |= is_replaced
            else:
                is_dropped |= is_restating & np.isin(content_codes, content_codes[is_earlier])
                is_late |= is_restating
        return is_dropped, is_late

    def merge_side_tables(self, tables: list[Table], key_names: list[str]) -> Table:
        """Stack ``tables``. For each key, the latest update's rows count, or else the first file's."""
        if len(tables) == 1:
            return tables[0]
        table = stack_tables(tables)
        if not tables[0].find_column(FILE_COLUMN_NAME):
            table = table.drop_columns([FILE_COLUMN_NAME])
        key_codes = [table[name].group_indices for name in key_names]
        ranks = self.compute_row_ranks(table)
        is_kept = np.ones(len(table), bool)
        if (date_column := table.date_column) and date_column.name in key_names:
            dates = table.parse_date_column(date_column.name)
            key_codes[key_names.index(date_column.name)] = np.unique(dates, return_inverse=True)[1]
            is_refused = np.array([False, *(update.policy == "keep" for update in self.updates)])[ranks]
            is_kept = ~(is_refused & self.find_closed_rows(table, dates))
        codes = combine_codes(key_codes, len(table))
        priorities = np.where(is_kept, (ranks + 1) * len(tables) - table.row_file_indices, 0)
        max_priorities = np.ones(codes.max() + 1, int)
        np.maximum.at(max_priorities, codes, priorities)
        return table.select_rows(priorities == max_priorities[codes])
