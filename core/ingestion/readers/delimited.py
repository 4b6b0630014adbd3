"""Reads delimited UTF-8 text into a ``Table``. Arrow's parser decides what every record means."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from core.common.notices import InputError
from core.ingestion.readers.layout import HEADER_SEARCH_ROWS, build_table, check_column_count, find_header
from core.ingestion.tables.table import Table

DELIMITERS = [",", ";", "\t", "|"]
_MAX_LEADING_BYTES = 2_000_000
_MAX_DIALECT_SAMPLE_LENGTH = 20_000
_ARROW_BLOCK_BYTES = 16 << 20
_DELIMITER_DIRECTIVE = "sep="
_LINE_BREAK_PATTERN = re.compile(r"\r\n|[\r\n]")
_NUMBER_OR_DATE_PATTERN = re.compile(r"\W*\d[\d\W]*")
_QUOTE_CAUSE = "a quotation mark is misplaced or not closed"


@dataclass(frozen=True)
class FileHeader:
    """The header of a delimited file. ``row_count`` and ``size_bytes`` cover everything before the data rows."""

    raw_headers: list[str]
    delimiter: str
    row_count: int
    size_bytes: int


def read_first_lines(text: bytes, line_count: int) -> list[str]:
    """Return up to ``line_count`` lines of the UTF-8 ``text``, with their line endings."""
    leading_text = text[:_MAX_LEADING_BYTES].decode(errors="ignore")
    return list(islice(io.StringIO(leading_text, newline=""), line_count))


def read_delimited(name: str, text: bytes, delimiter: str | None, header_row: int | None) -> Table:
    """Parse the UTF-8 ``text`` as a table. ``delimiter`` and ``header_row`` are inferred if they are None."""
    header = read_header(name, text, delimiter, header_row)
    cells = read_cells(name, text, header, header.row_count, start_offset=header.size_bytes)
    row_numbers = header.row_count + 1 + np.arange(len(cells[0]))
    return build_table(name, header.raw_headers, cells, row_numbers, delimiter=header.delimiter)


def read_header(name: str, text: bytes, delimiter: str | None, header_row: int | None) -> FileHeader:
    """Locate the header in the UTF-8 ``text``. ``delimiter`` and ``header_row`` are inferred if they are None."""
    lines = read_first_lines(text, HEADER_SEARCH_ROWS + (header_row or 0))
    delimiter = delimiter or _infer_delimiter(lines)
    rows = parse_lines(name, lines, delimiter)
    raw_headers, row_count = find_header(name, rows, header_row)
    if not any(raw_headers) and len(raw_headers) == 1 and row_count:
        raise InputError("the header is an empty row.", name, row_count)
    # A cell may contain line breaks, so row numbers and line numbers can differ.
    line_count = sum(1 + len(_LINE_BREAK_PATTERN.findall(" ".join(row))) for row in rows[:row_count])
    size_bytes = len("".join(lines[:line_count]).encode())
    return FileHeader(
        raw_headers=raw_headers, delimiter=delimiter, row_count=row_count, size_bytes=size_bytes
    )


def _infer_delimiter(lines: list[str]) -> str:
    """Return the delimiter that a ``sep=`` line declares, or else the one that fits ``lines`` best."""
    first_line = lines[0].strip(' "\r\n')
    if first_line.lower().startswith(_DELIMITER_DIRECTIVE) and len(first_line) > len(_DELIMITER_DIRECTIVE):
        return first_line[len(_DELIMITER_DIRECTIVE)]
    non_blank_lines = [line for line in lines if line.strip()]
    if not non_blank_lines:
        return ","
    # Decimal commas resemble delimiters, so a candidate must also occur in the header.
    header_line = max(non_blank_lines[:10], key=_score_header_line)
    candidates = [
        delimiter
        for delimiter in DELIMITERS
        if delimiter in header_line
        and sum(delimiter in line for line in non_blank_lines) * 2 > len(non_blank_lines)
    ]
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    import clevercsv  # The import is slow and seldom needed.

    sample = "".join(non_blank_lines)[:_MAX_DIALECT_SAMPLE_LENGTH]
    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]


def _score_header_line(line: str) -> int:
    """Return the number of letters in ``line``, or 0 if it contains no delimiter."""
    has_delimiter = any(delimiter in line for delimiter in DELIMITERS)
    return sum(map(str.isalpha, line)) if has_delimiter else 0


def parse_lines(name: str, lines: list[str], delimiter: str) -> list[list[str]]:
    """Parse a few ``lines``, with their line endings, into rows of any length."""
    text = _remove_spaces_before_quotes("".join(lines).encode(), delimiter)
    single_cells, other_rows = _parse_records(name, pa.py_buffer(text), delimiter, 1, use_threads=False)
    rows = {number: [""] for number in range(1, len(single_cells) + len(other_rows) + 1)}
    single_numbers = sorted(rows.keys() - {row.number for row in other_rows})
    rows |= {number: [cell] for number, cell in zip(single_numbers, single_cells[0].to_pylist(), strict=True)}
    for numbers, columns in _iter_groups_by_length(name, other_rows, delimiter):
        rows |= zip(
            numbers, map(list, zip(*(column.to_pylist() for column in columns), strict=True)), strict=True
        )
    return list(rows.values())


def read_cells(
    name: str, text: bytes, header: FileHeader, row_offset: int, start_offset: int = 0
) -> list[pa.Array]:
    """Parse ``text`` from ``start_offset``, which follows ``row_offset`` rows of the file, into an array per column.

    Short rows are padded, and trailing delimiters are dropped.
    """
    column_count = len(header.raw_headers)
    has_quotes = b'"' in text
    if has_quotes:
        text = _remove_spaces_before_quotes(text[start_offset:], header.delimiter)
        start_offset = 0
    buffer = pa.py_buffer(text)[start_offset:]
    cells, ragged_rows = _parse_records(name, buffer, header.delimiter, column_count)
    if ragged_rows:
        cells = _read_ragged_cells(name, buffer, header, row_offset)
    if has_quotes:
        for column in cells.columns:
            _check_quoted_line_breaks(name, column, header, row_offset)
    return cells.columns


def _remove_spaces_before_quotes(text: bytes, delimiter: str) -> bytes:
    """Arrow takes a quotation mark literally unless it is the first character of its cell."""
    mark = delimiter.encode()
    if mark == b" " or b' "' not in text:
        return text
    return re.sub(re.escape(mark) + rb' +"(?!"[^\r\n' + re.escape(mark) + rb"])", lambda _: mark + b'"', text)


def _parse_records(
    name: str, text: pa.Buffer, delimiter: str, column_count: int, use_threads: bool = True
) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """Return the records that have ``column_count`` cells, and the others.

    With ``use_threads``, the others have no row numbers, and the search for them stops at the first.
    """
    column_names = [str(index) for index in range(column_count)]
    column_types = dict.fromkeys(column_names, pa.string())
    ragged_rows = []

    def collect_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_rows.append(row)
        return "error" if use_threads else "skip"

    try:
        cells = pyarrow.csv.read_csv(
            text,
            pyarrow.csv.ReadOptions(
                use_threads=use_threads, block_size=_ARROW_BLOCK_BYTES, column_names=column_names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=collect_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=column_types),
        )
    except pa.ArrowInvalid as error:
        if len(text) and not (use_threads and ragged_rows):
            raise InputError(f"{_QUOTE_CAUSE}, or a row is too long.", name) from error
        cells = pa.schema(column_types).empty_table()
    return cells, ragged_rows


def _iter_groups_by_length(
    name: str, rows: list[pyarrow.csv.InvalidRow], delimiter: str
) -> Iterator[tuple[list[int], list[pa.ChunkedArray]]]:
    """Yield the row numbers and the parsed columns of the ``rows`` that have the same number of cells."""
    rows_by_length = defaultdict(list)
    for row in rows:
        rows_by_length[row.actual_columns].append(row)
    for cell_count, group in rows_by_length.items():
        check_column_count(name, cell_count)
        text = pa.py_buffer("".join(f"{row.text}\n" for row in group).encode())
        yield [row.number for row in group], _parse_records(name, text, delimiter, cell_count)[0].columns


def _read_ragged_cells(name: str, text: pa.Buffer, header: FileHeader, row_offset: int) -> pa.Table:
    """Parse the records of each length separately, and restore their order."""
    column_count = len(header.raw_headers)
    cells, ragged_rows = _parse_records(name, text, header.delimiter, column_count, use_threads=False)
    is_regular = np.ones(len(cells) + len(ragged_rows), bool)
    is_regular[[row.number - 1 for row in ragged_rows]] = False
    blocks = [cells]
    row_indices = [np.flatnonzero(is_regular)]
    for numbers, columns in _iter_groups_by_length(name, ragged_rows, header.delimiter):
        cell_count = len(columns)
        for column in columns[column_count:]:
            if (index := pc.index(pc.match_substring_regex(column, r"\S"), True).as_py()) >= 0:
                cause = (
                    f"it has {cell_count} cells but the header has {column_count}. Put quotes around a value that "
                    f"contains {header.delimiter!r}."
                )
                raise InputError(cause, name, row_offset + numbers[index])
        columns += [pa.repeat("", len(numbers))] * (column_count - cell_count)
        blocks.append(pa.table(columns[:column_count], cells.column_names))
        row_indices.append(np.array(numbers) - 1)
    return pa.concat_tables(blocks).take(np.argsort(np.concatenate(row_indices)))


def _check_quoted_line_breaks(
    name: str, column: pa.ChunkedArray, header: FileHeader, row_offset: int
) -> None:
    """Raise ``InputError`` if a cell holds whole records, which is what a stray quotation mark causes."""
    # A scan of the raw bytes is ten times as fast as a search in each cell.
    buffers = (np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in column.chunks)
    if all(buffer.min(initial=255) > ord("\r") for buffer in buffers):
        return
    has_line_break = pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
    row_indices = np.flatnonzero(has_line_break)
    delimiter_count = len(header.raw_headers) - 1
    for row_index, text in zip(row_indices, column.take(row_indices).to_pylist(), strict=True):
        lines = [line for line in _LINE_BREAK_PATTERN.split(text.rstrip("\r\n")) if line]
        pieces = [piece for line in lines[1:] for piece in line.split(header.delimiter)]
        has_records = text.count(header.delimiter) >= delimiter_count * max(len(lines) - 2, 1) and any(
            map(_NUMBER_OR_DATE_PATTERN.fullmatch, pieces)
        )
        # The last cell of the file ends in a line break only if it is never closed.
        is_unclosed = row_index == len(column) - 1 and text[-1] in "\r\n"
        if has_records or is_unclosed:
            cause = f"{_QUOTE_CAUSE}, so the rows after it would be lost. Remove it, or write it twice."
            raise InputError(cause, name, row_offset + int(row_index) + 1)
