"""Reads a table that is too large for memory in blocks, keeping only the rows from a start date onward."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from core.common.arrays import Bools
from core.common.memory import format_bytes
from core.common.notices import InputError, Notice, format_count
from core.common.progress import Progress
from core.ingestion.memory_estimate import build_size_limit_error
from core.ingestion.readers.layout import build_table
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import DateOrder, infer_date_orders, parse_dates
from core.ingestion.tables.table import Table
from core.timeseries.dates import Dates


@dataclass(frozen=True)
class LargeTable:
    """A table of ``size_bytes`` bytes as text, of which at most ``limit_bytes`` may be held in memory."""

    name: str
    size_bytes: int
    limit_bytes: int
    headers: list[str]
    # One string array per header, with rows from throughout the table.
    sample_cells: list[pa.Array]
    # Each block of rows, as string columns, with its size in bytes.
    blocks: Iterable[tuple[pa.Table, float]]
    # The number of rows before the first block.
    row_offset: int = 0
    delimiter: str = ""

    def read_rows_since(
        self,
        start: str | None,
        date_column_name: str | None,
        date_order: DateOrder | None,
        progress: Progress,
    ) -> Table:
        """Return the rows dated ``start`` or later. ``date_column_name`` and ``date_order`` are inferred if None.

        ``blocks`` is consumed only if the sample shows that those rows fit in ``limit_bytes``. Otherwise, or without
        a ``start``, ``InputError`` suggests start dates.
        """
        date_index, sample_column = self._find_date_column(date_column_name)
        sample_texts = sample_column.distinct_texts.tolist()
        parse_sample = partial(parse_dates, sample_texts, allow_bare_numbers=True)
        date_orders = [date_order] if date_order else infer_date_orders(sample_texts, parse_sample)
        sample_dates = parse_sample(date_orders[0])[sample_column.codes]
        if not (start and self._is_within_limit(sample_dates, np.datetime64(start))):
            raise self._build_limit_error(sample_dates)
        return self._read_blocks(start, date_index, date_orders, progress)

    @property
    def _limit_message(self) -> str:
        return (
            f"its size is {format_bytes(self.size_bytes)}, and the limit on text held in memory is "
            f"{format_bytes(self.limit_bytes)}."
        )

    def _read_blocks(
        self, start: str, date_index: int, date_orders: list[DateOrder], progress: Progress
    ) -> Table:
        """Drop the rows whose date in column ``date_index`` precedes ``start``."""
        start_date = np.datetime64(start)
        selected_blocks = []
        row_numbers = []
        read_bytes = selected_bytes = 0.0
        row_offset = self.row_offset
        for cells, block_bytes in self.blocks:
            read_bytes += block_bytes
            progress.report_fraction(min(read_bytes / self.size_bytes, 1))
            selected_rows = np.flatnonzero(~_is_before_start(cells[date_index], start_date, date_orders))
            selected_blocks.append(cells.take(selected_rows))
            row_numbers.append(row_offset + 1 + selected_rows)
            row_offset += len(cells)
            selected_bytes += block_bytes * len(selected_rows) / max(len(cells), 1)
            if selected_bytes > self.limit_bytes:
                raise InputError(f"{self._limit_message} Choose a later start date.", self.name)
        if not selected_bytes:
            cause = (
                f"it ends before the start date {start}. Choose an earlier date, or remove it from the input."
            )
            raise InputError(cause, self.name)
        selected_cells = pa.concat_tables(selected_blocks)
        table = build_table(
            self.name,
            headers=self.headers,
            cells=selected_cells.columns,
            row_numbers=np.concatenate(row_numbers),
            delimiter=self.delimiter,
        )
        skipped_count = row_offset - self.row_offset - len(selected_cells)
        message = (
            f"{self.name} is too large to read whole. Its {format_count(skipped_count, 'row')} before {start} "
            "were passed over, and are not in the control total."
        )
        return replace(table, notices=(*table.notices, Notice("passed_over", message, skipped_count)))

    def _find_date_column(self, date_column_name: str | None) -> tuple[int, Column]:
        """Return the index of the date column, and its cells in the sample."""
        if self.sample_cells:
            headers = [header.strip() or str(index) for index, header in enumerate(self.headers)]
            table = build_table(self.name, headers, self.sample_cells, np.arange(len(self.sample_cells[0])))
            requested_column = table.find_column(date_column_name) if date_column_name else None
            column = requested_column or table.date_column
            if column and column.is_date:
                return list(table.columns).index(column.name), column
        raise InputError(
            f"{self._limit_message} It has no column of dates by which to select rows.", self.name
        )

    def _is_within_limit(self, sample_dates: Dates, start_date: np.datetime64) -> bool:
        """Return whether the estimated size of the rows from ``start_date`` onward is at most ``limit_bytes``."""
        return bool(np.mean(sample_dates >= start_date) * self.size_bytes <= self.limit_bytes)

    def _build_limit_error(self, sample_dates: Dates) -> InputError:
        # The latest dates may be mistyped, so one in 5,000 is ignored.
        outlier_count = len(sample_dates) // 5000
        last_date = np.sort(sample_dates[~np.isnat(sample_dates)])[-1 - outlier_count]
        return build_size_limit_error(
            self._limit_message,
            file=self.name,
            last_date=last_date,
            is_feasible_start=partial(self._is_within_limit, sample_dates),
        )


def _is_before_start(
    cells: pa.ChunkedArray, start_date: np.datetime64, date_orders: list[DateOrder]
) -> Bools:
    """Return, for each of ``cells``, whether it precedes ``start_date`` under all of ``date_orders``.

    An unreadable or ambiguous date is therefore retained, and is reported when the column is parsed.
    """
    column = Column.build_from_array("", cells)
    texts = column.distinct_texts.tolist()
    masks = [parse_dates(texts, order, allow_bare_numbers=True) < start_date for order in date_orders]
    return np.all(masks, axis=0)[column.codes]
