"""Reads the input files into tables, according to each file's format and the parse options."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath

import pyarrow as pa

from core.common import keywords
from core.common.notices import EmptyTableError, InputError, Notice, format_list, quote_text
from core.common.progress import Progress
from core.ingestion.config import ImportConfig
from core.ingestion.readers.archives import StreamOpener
from core.ingestion.readers.decoding import convert_to_utf8, iter_utf8_chunks
from core.ingestion.readers.delimited import read_delimited, read_first_lines, read_header
from core.ingestion.readers.file_access import (
    FileContent,
    compute_max_text_bytes,
    find_files,
    iter_file_contents,
)
from core.ingestion.readers.large_text import open_large_text
from core.ingestion.readers.layout import HEADER_SEARCH_ROWS
from core.ingestion.readers.parquet import read_parquet
from core.ingestion.readers.streaming import LargeTable
from core.ingestion.readers.workbook import WORKBOOK_SUFFIXES, read_sheets
from core.ingestion.reshaping.split_dates import add_assembled_date
from core.ingestion.reshaping.year_grids import unpivot_year_grid
from core.ingestion.tables.date_parser import DateOrder
from core.ingestion.tables.number_parser import DecimalMark, infer_decimal_mark
from core.ingestion.tables.table import Table

ALL_FILES = ""
MAX_PREVIEW_LINE_LENGTH = 400
_MAX_DECIMAL_SAMPLE_COLUMNS = 40
# The leading bytes of an OLE compound file (.xls) and of a zip archive (.xlsx).
_WORKBOOK_MAGIC_BYTES = (b"\xd0\xcf", b"PK")


@dataclass(frozen=True)
class ParseOptions:
    """Options that resolve ambiguities in the text of a file. An option that is not set is inferred."""

    encoding: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # The keys are table names or ``ALL_FILES``. A header row is 1-based, and 0 means that there is no header.
    delimiters: dict[str, str] = field(default_factory=dict)
    header_rows: dict[str, int] = field(default_factory=dict)

    def filter_by_tables(self, tables: Collection[str]) -> ParseOptions:
        """Return a copy without the per-table options of tables that are not named in ``tables``."""
        valid_keys = {ALL_FILES, *tables}
        return replace(
            self,
            delimiters={name: delimiter for name, delimiter in self.delimiters.items() if name in valid_keys},
            header_rows={name: row for name, row in self.header_rows.items() if name in valid_keys},
        )

    def get_delimiter(self, table_name: str) -> str | None:
        return self.delimiters.get(table_name, self.delimiters.get(ALL_FILES))

    def get_header_row(self, table_name: str) -> int | None:
        return self.header_rows.get(table_name, self.header_rows.get(ALL_FILES))


@dataclass(frozen=True)
class SourceTables:
    """The tables of the input files, and the path of each table's file, by table name."""

    tables: dict[str, Table]
    notices: tuple[Notice, ...]
    paths: dict[str, Path]
    # The first date that was read, if a file was streamed because it is too large for memory.
    start_date: str | None = None

    def is_valid_for_config(self, import_config: ImportConfig) -> bool:
        """Return False if a file was streamed from a date other than ``import_config.start``."""
        return self.start_date in (None, import_config.start)


def read_source(
    paths: Sequence[Path],
    parse_options: ParseOptions,
    import_config: ImportConfig,
    progress: Progress,
    on_text: Callable[[str, str], None] = lambda name, text: None,
    strict: bool = True,
) -> SourceTables:
    """Read every table in the files and directories ``paths``.

    ``on_text`` is called with the name and the first unparsed lines of each text file or sheet, even if parsing it
    then fails. If ``strict`` is true, a per-table option for a table that does not exist raises ``InputError``.
    """
    files = find_files(paths)
    tables: dict[str, Table] = {}
    table_paths: dict[str, Path] = {}
    notices: list[Notice] = []
    table_names: set[str] = set()
    for content in iter_file_contents(files, progress.attach_memory_monitor()):
        file_reader = _FileReader(
            content=content,
            parse_options=parse_options,
            import_config=import_config,
            on_text=on_text,
            on_notice=notices.append,
        )
        for pending_table in file_reader.iter_tables():
            name = pending_table.name
            table_names.add(name)
            try:
                tables[name] = _normalize_table(pending_table.read_table(), parse_options)
                table_paths[name] = content.path
            except InputError as error:
                # Read-me files and sheets of notes are common, but a malformed CSV file may contain sales.
                is_requested = name == content.name and (content.path in paths or len(files) == 1)
                has_no_orders = isinstance(error, EmptyTableError) and keywords.contains_keyword(
                    name, keywords.OPEN_ORDER_KEYWORDS
                )
                if is_requested or not (pending_table.is_optional or has_no_orders):
                    raise
                notices.append(Notice("unread_file", f"Not used: {error}"))
        pa.default_memory_pool().release_unused()
    if not tables:
        raise InputError("no table was found in it.", str(paths[0]))
    if strict:
        _check_option_table_names(parse_options, table_names)
    is_streamed = any(notice.cause == "passed_over" for table in tables.values() for notice in table.notices)
    start_date = import_config.start if is_streamed else None
    return SourceTables(tables=tables, notices=tuple(notices), paths=table_paths, start_date=start_date)


def _check_option_table_names(parse_options: ParseOptions, table_names: set[str]) -> None:
    unknown_names = {*parse_options.delimiters, *parse_options.header_rows} - table_names - {ALL_FILES}
    if unknown_names:
        available_names = format_list(sorted(table_names), 12)
        raise InputError(
            f"There is no file {quote_text(min(unknown_names))}. The files are: {available_names}."
        )


@dataclass(frozen=True)
class _PendingTable:
    """A table that has been found but not yet parsed."""

    name: str
    read_table: Callable[[], Table]
    # True for a .txt file and for one of several sheets, which may contain notes instead of a table.
    is_optional: bool = False


@dataclass(frozen=True)
class _FileReader:
    """Finds the tables in one file, and reads each with the reader for the file's format."""

    content: FileContent
    parse_options: ParseOptions
    import_config: ImportConfig
    on_text: Callable[[str, str], None]
    on_notice: Callable[[Notice], None]

    @property
    def _suffix(self) -> str:
        return PurePosixPath(self.content.name).suffix.lower()

    def iter_tables(self) -> Iterator[_PendingTable]:
        name = self.content.name
        data = self.content.data
        if callable(data):
            yield _PendingTable(name, partial(self._stream_text, data))
        elif isinstance(data, Path) or self._suffix == ".parquet":
            yield _PendingTable(
                name, partial(read_parquet, name, data, compute_max_text_bytes(), self._read_large_table)
            )
        elif self._is_workbook(data):
            yield from self._iter_sheets(data)
        else:
            yield _PendingTable(name, partial(self._read_text, data), is_optional=self._suffix == ".txt")

    def _is_workbook(self, data: bytes) -> bool:
        if self._suffix == ".xls":
            # Many systems export plain text with the suffix .xls.
            return data.startswith(_WORKBOOK_MAGIC_BYTES)
        return self._suffix in WORKBOOK_SUFFIXES

    def _iter_sheets(self, data: bytes) -> Iterator[_PendingTable]:
        file_name = self.content.name
        sheets = list(read_sheets(file_name, data))
        has_multiple_sheets = len(sheets) > 1
        for sheet in sheets:
            name = f"{file_name} [{sheet.title}]" if has_multiple_sheets else file_name
            if sheet.is_hidden:
                self.on_notice(Notice("unread_file", f"Not used: {name} is hidden."))
                continue
            self._report_preview(
                name, ["\t".join(row) for row in sheet.format_first_rows(HEADER_SEARCH_ROWS)]
            )
            read_table = partial(sheet.convert_to_table, name, self.parse_options.get_header_row(name))
            yield _PendingTable(name, read_table, is_optional=has_multiple_sheets)

    def _read_text(self, data: bytes) -> Table:
        name = self.content.name
        text = convert_to_utf8(name, data, self.parse_options.encoding, self.on_notice)
        self._report_preview(name, read_first_lines(text, HEADER_SEARCH_ROWS))
        if self._suffix == ".xls" and text.lstrip().startswith(b"<"):
            cause = "it is a web page with the extension .xls. Open it in Excel and save it as .xlsx."
            raise InputError(cause, name)
        return read_delimited(
            name,
            text,
            delimiter=self.parse_options.get_delimiter(name),
            header_row=self.parse_options.get_header_row(name),
        )

    def _stream_text(self, open_stream: StreamOpener) -> Table:
        name = self.content.name
        with open_stream() as stream:
            chunks = iter_utf8_chunks(name, stream, self.parse_options.encoding, self.on_notice)
            first_chunk = next(chunks)
            self._report_preview(name, read_first_lines(first_chunk, HEADER_SEARCH_ROWS))
            header = read_header(
                name,
                first_chunk,
                delimiter=self.parse_options.get_delimiter(name),
                header_row=self.parse_options.get_header_row(name),
            )
            data_chunks = chain([first_chunk[header.size_bytes :]], chunks)
            return self._read_large_table(
                open_large_text(name, stream, header, data_chunks, compute_max_text_bytes())
            )

    def _read_large_table(self, table: LargeTable) -> Table:
        return table.read_rows_since(
            self.import_config.start,
            self.import_config.date,
            self.parse_options.date_order,
            self.content.progress,
        )

    def _report_preview(self, table_name: str, lines: list[str]) -> None:
        preview = "\n".join(line.rstrip("\r\n")[:MAX_PREVIEW_LINE_LENGTH] for line in lines)
        self.on_text(table_name, preview)


def _normalize_table(table: Table, parse_options: ParseOptions) -> Table:
    """Set each column's decimal mark and date order, unpivot a year grid, and assemble a split date.

    A column without a decimal mark gets ``parse_options.decimal``, or else the mark inferred from the whole table.
    """
    columns = list(table.columns.values())
    stride = 1 + len(columns) // _MAX_DECIMAL_SAMPLE_COLUMNS
    samples = [column.sample_values for column in columns[::stride] if not column.decimal_mark]
    # Spreadsheets use a comma as the delimiter only if the decimal mark is a point.
    default_mark: DecimalMark | None = "point" if table.delimiter == "," else None
    decimal_mark = parse_options.decimal or infer_decimal_mark(samples) or default_mark
    configured_columns = {
        column.name: replace(
            column, decimal_mark=column.decimal_mark or decimal_mark, date_order=parse_options.date_order
        )
        for column in columns
    }
    return add_assembled_date(unpivot_year_grid(replace(table, columns=configured_columns)))
