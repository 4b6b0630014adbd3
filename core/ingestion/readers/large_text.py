"""Samples a delimited text stream that is too large for memory, and parses it in blocks."""

import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from core.ingestion.readers.decoding import EOF_MARKER
from core.ingestion.readers.delimited import FileHeader, parse_lines, read_cells
from core.ingestion.readers.streaming import LargeTable

BLOCK_BYTES = 32 << 20
SAMPLE_COUNT = 400
SAMPLE_BYTES = 8192
MAX_CELL_LINES = 1000


def open_large_text(
    name: str, stream: BinaryIO, header: FileHeader, chunks: Iterable[bytes], limit_bytes: int
) -> LargeTable:
    """``chunks`` is ``stream`` as UTF-8, from the first data row. The position of ``stream`` is restored."""
    initial_position = stream.tell()
    size_bytes = stream.seek(0, io.SEEK_END)
    sample_rows = _sample_rows(name, stream, size_bytes, header)
    stream.seek(initial_position)
    return LargeTable(
        name=name,
        size_bytes=size_bytes,
        limit_bytes=limit_bytes,
        headers=header.raw_headers,
        sample_cells=list(map(pa.array, zip(*sample_rows, strict=True))),
        blocks=_iter_cell_blocks(name, header, chunks),
        row_offset=header.row_count,
        delimiter=header.delimiter,
    )


def _sample_rows(name: str, stream: BinaryIO, size_bytes: int, header: FileHeader) -> list[list[str]]:
    """Return the complete rows at ``SAMPLE_COUNT`` evenly spaced offsets."""
    rows = []
    for offset in np.linspace(0, max(0, size_bytes - SAMPLE_BYTES), SAMPLE_COUNT).astype(int).tolist():
        stream.seek(offset)
        # This preserves the digits and the delimiters, whatever the encoding.
        lines = (
            stream.read(SAMPLE_BYTES).replace(b"\0", b"").decode(errors="ignore").splitlines(keepends=True)
        )
        # The first and last lines of a sample may be partial, except at the ends of the file.
        start_index = 1 if offset else header.row_count
        stop_index = None if offset + SAMPLE_BYTES >= size_bytes else -1
        rows += parse_lines(name, lines[start_index:stop_index], header.delimiter)
    return [row for row in rows if len(row) == len(header.raw_headers)]


def _iter_cell_blocks(
    name: str, header: FileHeader, chunks: Iterable[bytes]
) -> Iterator[tuple[pa.Table, int]]:
    row_offset = header.row_count
    for block in _iter_row_blocks(chunks):
        columns = read_cells(name, block, header, row_offset)
        row_offset += len(columns[0])
        yield pa.table(columns, list(map(str, range(len(columns))))), len(block)


def _iter_row_blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup ``chunks`` into blocks of about ``BLOCK_BYTES`` that end at a row boundary."""
    pending_chunks: list[bytes] = []
    for chunk in chunks:
        pending_chunks.append(chunk)
        if sum(map(len, pending_chunks)) >= BLOCK_BYTES:
            text = b"".join(pending_chunks)
            end_offset = _find_last_row_end(text) or len(text)
            pending_chunks = [text[end_offset:]]
            yield text[:end_offset]
    remainder = b"".join(pending_chunks).rstrip(EOF_MARKER)
    if remainder:
        yield remainder


def _find_last_row_end(text: bytes) -> int:
    """Return the offset after the last line break that is outside a quoted cell, or 0 if ``text`` has no break."""
    line_break = b"\n" if b"\n" in text else b"\r"
    last_line_end = text.rfind(line_break) + 1
    end_offset = last_line_end
    quote_count = text.count(b'"', 0, end_offset) if b'"' in text else 0
    for _ in range(MAX_CELL_LINES):
        if quote_count % 2 == 0:
            return end_offset or last_line_end
        line_start = text.rfind(line_break, 0, end_offset - 1) + 1
        quote_count -= text.count(b'"', line_start, end_offset)
        end_offset = line_start
    # The unpaired quotation mark is a literal character, such as an inch mark.
    return last_line_end
