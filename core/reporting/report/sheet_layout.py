"""Places a report's blocks on the rows of worksheets, and chooses the widths of their columns."""

import math
from collections.abc import Iterator
from itertools import accumulate, zip_longest

import pandas as pd

from core.common.formatting import format_fixed
from core.reporting.report.blocks import (
    MAX_SHEET_ROWS,
    NUMERIC_DTYPE_KINDS,
    HeadingBlock,
    ReportBlock,
    TableBlock,
    TitleBlock,
)

CHART_HEIGHT_ROWS = 16
# A paragraph is merged across the columns that make up this width.
TEXT_WIDTH_CHARS = 110
DEFAULT_COLUMN_WIDTH_CHARS = 12
MAX_COLUMN_WIDTH_CHARS = 60
# A longer header wraps instead of widening its column.
MAX_HEADER_WIDTH_CHARS = 14
WIDTH_SAMPLE_ROWS = 300


def split_oversized_sheets(sheets: dict[str, list[ReportBlock]]) -> Iterator[tuple[str, list[ReportBlock]]]:
    """Yield the name and blocks of each sheet, followed by its continuations "<name> 2", "<name> 3" and so on."""
    for sheet_name, blocks in sheets.items():
        first_sheet, *continuation_sheets = _split_blocks(blocks)
        yield sheet_name, first_sheet
        for sheet_number, continuation_blocks in enumerate(continuation_sheets, start=2):
            yield f"{sheet_name} {sheet_number}", continuation_blocks


def _split_blocks(blocks: list[ReportBlock]) -> list[list[ReportBlock]]:
    """Distribute ``blocks`` over sheets of ``MAX_SHEET_ROWS`` rows. A table that is split repeats its header."""
    sheets: list[list[ReportBlock]] = [[]]
    available_rows = MAX_SHEET_ROWS
    for block in blocks:
        while isinstance(block, TableBlock) and len(block.frame) + 1 > available_rows:
            split_row = max(available_rows - 1, 0)
            sheets[-1].append(TableBlock(block.frame[:split_row]))
            sheets.append([])
            block = TableBlock(block.frame[split_row:])
            available_rows = MAX_SHEET_ROWS
        sheets[-1].append(block)
        available_rows -= _count_block_rows(block)
    return sheets


def compute_start_rows(blocks: list[ReportBlock]) -> list[int]:
    return list(accumulate(map(_count_block_rows, blocks), initial=0))[:-1]


def _count_block_rows(block: ReportBlock) -> int:
    """Return the rows that ``block`` occupies, including its header, spacing and chart."""
    if isinstance(block, TableBlock):
        return len(block.frame) + 2 + (CHART_HEIGHT_ROWS if block.bar_columns else 0)
    if isinstance(block, HeadingBlock):
        return 1 if block.is_title else 2
    return 3 if isinstance(block, TitleBlock) else 1


def compute_column_widths(tables: list[TableBlock]) -> list[int]:
    """Return column widths in characters that fit all ``tables`` and sum to at least ``TEXT_WIDTH_CHARS``."""
    widths_by_table = [
        [_compute_column_width(str(header), cells) for header, cells in table.frame.items()]
        for table in tables
    ]
    min_widths = [DEFAULT_COLUMN_WIDTH_CHARS] * 2
    widths = [max(candidates) for candidates in zip_longest(*widths_by_table, min_widths, fillvalue=0)]
    padding_column_count = max(0, math.ceil((TEXT_WIDTH_CHARS - sum(widths)) / DEFAULT_COLUMN_WIDTH_CHARS))
    return widths + [DEFAULT_COLUMN_WIDTH_CHARS] * padding_column_count


def _compute_column_width(header: str, cells: pd.Series) -> int:
    """Return the width in characters. Text is measured on at most ``WIDTH_SAMPLE_ROWS`` evenly spaced cells."""
    if cells.dtype.kind in NUMERIC_DTYPE_KINDS:
        max_length = len(format_fixed(float(cells.abs().max()), 2, signed=True))
    else:
        stride = 1 + len(cells) // WIDTH_SAMPLE_ROWS
        max_length = max((len(str(cell)) for cell in cells[::stride]), default=0)
    header_length = min(len(header), MAX_HEADER_WIDTH_CHARS)
    return min(MAX_COLUMN_WIDTH_CHARS, max(max_length + 2, header_length + 4))
