"""Reads a Parquet file or directory into a ``Table`` of text, so that it is interpreted exactly like a CSV file."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from core.common.notices import InputError
from core.ingestion.readers.layout import build_table, check_column_count
from core.ingestion.readers.streaming import LargeTable
from core.ingestion.tables.table import Table

# The typical size of a cell as text, with its delimiter.
TEXT_BYTES_PER_CELL = 8
SAMPLE_ROWS = 20_000
BLOCK_CELLS = 4_000_000
# Floats hold every integer below this.
MAX_EXACT_FLOAT = 2**53


def read_parquet(
    name: str, source: bytes | Path, limit_bytes: int, read_large_table: Callable[[LargeTable], Table]
) -> Table:
    """Read the columns of ``source`` that are neither nested nor binary. Partition names become columns.

    A table that would exceed ``limit_bytes`` as text is passed to ``read_large_table``.
    """
    from pyarrow import dataset as arrow_dataset

    try:
        if isinstance(source, Path):
            # Partition values are keys, so 007 must not be parsed as a number.
            names = arrow_dataset.dataset(source, partitioning="hive").partitioning.schema.names
            keys = pa.schema((key, pa.string()) for key in names if source.is_dir())
            dataset = arrow_dataset.dataset(
                source, partitioning=arrow_dataset.partitioning(keys, flavor="hive")
            )
        else:
            fragment = arrow_dataset.ParquetFileFormat().make_fragment(pa.py_buffer(source))
            dataset = arrow_dataset.FileSystemDataset([fragment], fragment.physical_schema, fragment.format)
        check_column_count(name, len(dataset.schema))
        first_rows = dataset.head(SAMPLE_ROWS)
        fields = [field for field in dataset.schema if _is_readable(field, first_rows[field.name])]
        names = [field.name for field in fields]
        headers = ["" if field_name.startswith("__index_level") else field_name for field_name in names]

        def convert_rows(rows: pa.Table) -> pa.Table:
            return pa.table([_convert_to_text(field, rows[field.name]) for field in fields], names)

        row_count = dataset.count_rows()
        stored_bytes = sum(
            group.total_byte_size for part in dataset.get_fragments() for group in part.row_groups
        )
        size_bytes = max(row_count * len(fields) * TEXT_BYTES_PER_CELL, stored_bytes)
        if size_bytes <= limit_bytes:
            cells = convert_rows(dataset.to_table(columns=names)).columns
            table = build_table(name, headers, cells, row_numbers=np.arange(row_count) + 1)
        else:
            sample = dataset.take(np.arange(0, row_count, 1 + row_count // SAMPLE_ROWS), columns=names)
            batches = dataset.to_batches(
                columns=names, batch_size=1 + BLOCK_CELLS // len(fields), batch_readahead=1
            )
            blocks = (
                (convert_rows(pa.table(batch)), size_bytes * len(batch) / row_count) for batch in batches
            )
            table = read_large_table(
                LargeTable(name, size_bytes, limit_bytes, headers, convert_rows(sample).columns, blocks)
            )
    except (pa.ArrowException, OSError) as error:
        raise InputError("it is damaged, or is not a Parquet file.", name) from error
    return _set_decimal_points(table, dataset.schema)


def _is_readable(field: pa.Field, first_cells: pa.ChunkedArray) -> bool:
    """Some writers store text as binary, so a binary column is readable if it is valid UTF-8."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        _convert_to_text(field, first_cells)
        return not pa.types.is_nested(field.type)
    return False


def _set_decimal_points(table: Table, schema: pa.Schema) -> Table:
    """Set the decimal mark of floating-point and decimal columns, which Arrow formats with a point."""
    fractional_fields = {
        field.name for field in schema if pa.types.is_floating(field.type) or pa.types.is_decimal(field.type)
    }
    columns = dict(table.columns)
    for column_name, column in table.columns.items():
        if table.raw_headers[column_name] in fractional_fields:
            columns[column_name] = replace(column, decimal_mark="point")
    return replace(table, columns=columns)


def _convert_to_text(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray:
    data_type = column.type
    if frequency := _get_period_frequency(field):
        ordinals = column.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
        start_dates = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).start_time
        column = pa.chunked_array([start_dates]).cast(pa.timestamp("s"))
    elif pa.types.is_timestamp(data_type):
        # Timestamps keep their local time, as they do in text files.
        local_timestamps = pc.local_timestamp(column) if data_type.tz else column
        column = local_timestamps.cast(pa.timestamp("s"), safe=False)
    elif pa.types.is_floating(data_type):
        # Arrow writes a long id, which a blank cell has turned into a float, with an exponent.
        is_whole = pc.and_(
            pc.equal(pc.floor(column), column), pc.less(pc.abs(column), float(MAX_EXACT_FLOAT))
        )
        integers = column.cast(pa.int64(), safe=False)
        column = pc.if_else(is_whole, integers.cast(pa.string()), column.cast(pa.string()))
    return column.cast(pa.string()).fill_null("")


def _get_period_frequency(field: pa.Field) -> str | None:
    """The type of a pandas period column is only in its metadata, until pandas has registered it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return field.type.freq
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return None
