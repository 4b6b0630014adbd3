"""A table of text columns that records the source file and row number of each row."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from core.common import keywords
from core.common.arrays import Bools, Floats, Ints
from core.common.group_codes import combine_codes
from core.common.notices import (
    MAX_LOCATIONS,
    InputError,
    Notice,
    SuggestedFix,
    format_count,
    format_list,
    quote_text,
)
from core.ingestion.tables.column import Column
from core.ingestion.tables.number_parser import UNCALCULATED_FORMULA, has_ambiguous_separator
from core.timeseries.dates import Dates

# Columns beyond this number are periods or products, so they are not tested for dates.
MAX_INFERENCE_COLUMNS = 60
# Joins a date to the label under it, in a header of two rows.
HEADER_LEVEL_SEPARATOR = " ▸ "
_MIN_DATE_FILL_RATIO = 0.98
_SECONDARY_DATE_KEYWORDS = "due paid ship delivery updated modified birth expiry fällig"
SKIP_UNREADABLE_FIX = SuggestedFix("Go on without them", "unreadable", "skip")
SKIP_UNREADABLE_HINT = "Correct the file, or go on without such cells (--unreadable skip)."
_DECIMAL_MARK_FIXES = (
    SuggestedFix("Point: 1,234.5", "decimal", "point"),
    SuggestedFix("Comma: 1.234,5", "decimal", "comma"),
)
_DATE_ORDER_FIXES = (
    SuggestedFix("Day first", "date_order", "dmy"),
    SuggestedFix("Month first", "date_order", "mdy"),
)


@dataclass(frozen=True, eq=False)
class Table:
    """Text columns by name. ``row_numbers`` is the 1-based number of each row in its source file."""

    name: str
    columns: dict[str, Column]
    row_numbers: Ints
    # Empty if the source is not delimited text.
    delimiter: str = ","
    # Maps each column name to its header as written in the file.
    raw_headers: dict[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    # If several files were stacked into this table: their names, and each row's index into those names.
    stacked_file_names: tuple[str, ...] = ()
    row_file_indices: Ints = field(default_factory=lambda: np.zeros(0, int))
    # Whether each source row was unpivoted into one row per value column.
    is_melted: bool = False
    # If this is not None, an unreadable number adds a notice under (table name, column name) instead of raising.
    skipped_cell_notices: dict[tuple[str, str], Notice] | None = None

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, name: str) -> Column:
        column = self.find_column(name)
        if column is None:
            column_names = format_list(self.columns, 12)
            cause = f"there is no column {quote_text(name)}. Its columns are: {column_names}."
            raise InputError(cause, self.name)
        return column

    @cached_property
    def _columns_by_normalized_name(self) -> dict[str, Column]:
        return {keywords.normalize_name(name): column for name, column in self.columns.items()}

    def find_column(self, name: str) -> Column | None:
        """Return the column whose name equals ``name`` exactly or after normalisation, or None."""
        return self.columns.get(name) or self._columns_by_normalized_name.get(keywords.normalize_name(name))

    def has_columns(self, names: Iterable[str]) -> bool:
        return all(self.find_column(name) for name in names)

    @cached_property
    def date_column(self) -> Column | None:
        """The first date column with more than half as many distinct values as any other date column.

        This skips a coarser version of another column, such as the year.
        """
        leading_columns = list(self.columns.values())[:MAX_INFERENCE_COLUMNS]
        date_columns = [column for column in leading_columns if column.is_date]
        # A date such as that of payment is missing from some rows.
        filled_counts = {column: np.count_nonzero(column.filled_row_mask) for column in date_columns}
        min_filled_count = _MIN_DATE_FILL_RATIO * max(filled_counts.values(), default=0)
        date_columns = [column for column in date_columns if filled_counts[column] >= min_filled_count]
        date_columns.sort(key=lambda column: keywords.contains_keyword(column.name, _SECONDARY_DATE_KEYWORDS))
        max_distinct_count = max((column.distinct_count for column in date_columns), default=0)
        return next(
            (column for column in date_columns if column.distinct_count * 2 > max_distinct_count), None
        )

    def select_rows(self, rows: Ints | Bools) -> Table:
        columns = {name: column.select_rows(rows) for name, column in self.columns.items()}
        file_indices = self.row_file_indices[rows] if self.stacked_file_names else self.row_file_indices
        return replace(
            self, columns=columns, row_numbers=self.row_numbers[rows], row_file_indices=file_indices
        )

    def drop_columns(self, names: Collection[str]) -> Table:
        columns = {name: column for name, column in self.columns.items() if name not in names}
        return replace(self, columns=columns)

    def add_column(self, column: Column) -> Table:
        return replace(self, columns={**self.columns, column.name: column})

    def add_ones_column(self, name: str) -> Table:
        ones_column = Column(name, codes=np.zeros(len(self), np.int16), raw_values=pa.array(["1"]))
        return self.add_column(ones_column)

    def drop_rows(self, row_mask: Bools, *, noun: str, cause: str) -> tuple[Table, list[Notice]]:
        """Return this table without the rows in ``row_mask``, and a notice that calls each a ``noun``, if any."""
        if not row_mask.any():
            return self, []
        row_count = int(row_mask.sum())
        row_list = format_list(self.row_numbers[row_mask])
        message = f"{self.name}: left out {format_count(row_count, noun)} (row {row_list})."
        return self.select_rows(~row_mask), [
            Notice(cause, message, row_count, self.format_row_locations(row_mask))
        ]

    @property
    def stem(self) -> str:
        return get_table_stem(self.name)

    @cached_property
    def source_row_count(self) -> int:
        """The number of source rows. The rows that were unpivoted from one source row count once."""
        if not (self.is_melted and len(self)):
            return len(self)
        source_keys = [self.row_numbers]
        if self.stacked_file_names:
            source_keys.append(self.row_file_indices)
        return int(combine_codes(source_keys, len(self)).max()) + 1

    def get_file_name(self, row: int) -> str:
        """Return the name of the source file of the row at index ``row``."""
        return self.stacked_file_names[self.row_file_indices[row]] if self.stacked_file_names else self.name

    def format_row_locations(self, rows: Ints | Bools) -> tuple[str, ...]:
        """Return "file, row N" for the first ``MAX_LOCATIONS`` of ``rows``, without duplicates."""
        row_indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        locations = (
            f"{self.get_file_name(row)}, row {self.row_numbers[row]}"
            for row in row_indices[:MAX_LOCATIONS].tolist()
        )
        return tuple(dict.fromkeys(locations))

    def build_row_error(self, row: int, cause: str, *suggested_fixes: SuggestedFix) -> InputError:
        """Return an error that names the source file and row number of the row at index ``row``."""
        return InputError(
            cause, file=self.get_file_name(row), row=self.row_numbers[row], suggested_fixes=suggested_fixes
        )

    def parse_number_column(self, name: str) -> Floats:
        """Return the number in each row of the column ``name``, with NaN for a null cell."""
        self.validate_numbers(name)
        return self[name].numbers

    def validate_numbers(self, name: str) -> None:
        """Raise ``InputError`` for an ambiguous cell, and for an unreadable one if ``skipped_cell_notices`` is None."""
        column = self[name]
        unreadable_mask = np.isnan(column.distinct_numbers) & ~column.null_value_mask
        if self.skipped_cell_notices is None:
            self.reject_invalid_values(
                column,
                unreadable_mask,
                cause="is not a number",
                hint=SKIP_UNREADABLE_HINT,
                suggested_fixes=(SKIP_UNREADABLE_FIX,),
            )
        elif unreadable_mask.any():
            notice = self._build_skipped_cells_notice(column, unreadable_mask)
            self.skipped_cell_notices.setdefault((self.name, column.name), notice)
        if not (column.inferred_decimal_mark or column.decimal_mark):
            self.reject_invalid_values(
                column,
                has_ambiguous_separator(column.trimmed_values),
                cause="could have a decimal mark or a thousands separator",
                hint="Specify the file's decimal mark (--decimal point or comma).",
                suggested_fixes=_DECIMAL_MARK_FIXES,
            )

    def parse_date_column(self, name: str) -> Dates:
        """Return the date in each row of the column ``name``.

        A cell that is empty, unreadable or ambiguous raises ``InputError``.
        """
        column = self[name]
        distinct_dates, *alternatives = column.date_candidates
        unreadable_mask = np.isnat(distinct_dates)
        can_skip = self.skipped_cell_notices is None and not unreadable_mask.all()
        self.reject_invalid_values(
            column,
            unreadable_mask,
            cause="is not a date",
            hint=SKIP_UNREADABLE_HINT if can_skip else "",
            suggested_fixes=(SKIP_UNREADABLE_FIX,) if can_skip else (),
        )
        for alternative_dates in alternatives:
            self.reject_invalid_values(
                column,
                distinct_dates != alternative_dates,
                cause="could be day first or month first",
                hint="Specify the file's date order (--date-order dmy or mdy).",
                suggested_fixes=_DATE_ORDER_FIXES,
            )
        return distinct_dates[column.codes]

    def _build_skipped_cells_notice(self, column: Column, unreadable_mask: Bools) -> Notice:
        row_mask = unreadable_mask[column.codes]
        examples = format_list(map(quote_text, column.distinct_texts[unreadable_mask]), 3)
        message = (
            f"{self.name}: {format_count(int(row_mask.sum()), 'cell')} in {quote_text(column.name)} "
            f"cannot be read ({examples}), and count as empty."
        )
        return build_unreadable_notice(message, self, row_mask)

    def reject_invalid_values(
        self,
        column: Column,
        invalid_mask: Bools,
        *,
        cause: str,
        hint: str,
        suggested_fixes: tuple[SuggestedFix, ...] = (),
    ) -> None:
        """Raise ``InputError`` for the first invalid row, if any. ``invalid_mask`` is per distinct value."""
        if not invalid_mask.any():
            return
        invalid_rows = np.flatnonzero(invalid_mask[column.codes])
        first_row = int(invalid_rows[0])
        text = column.distinct_texts[column.codes[first_row]]
        cell_description = quote_text(text) if text else "the empty cell"
        if text == UNCALCULATED_FORMULA:
            cell_description, cause = "the formula", "has no stored value"
            hint = "Open the workbook in a spreadsheet and save it, so that its formulas are calculated."
        count_suffix = f" ({format_count(len(invalid_rows), 'row')} in all)" if len(invalid_rows) > 1 else ""
        message = f"{cell_description} in column {quote_text(column.name)} {cause}{count_suffix}. {hint}"
        raise self.build_row_error(first_row, message.strip(), *suggested_fixes)


def build_unreadable_notice(message: str, table: Table, rows: Bools) -> Notice:
    """Return a notice that unreadable cells were skipped in the rows of ``table`` where ``rows`` is true."""
    return Notice(
        "unreadable",
        message,
        occurrence_count=int(rows.sum()),
        locations=table.format_row_locations(rows),
        suggested_fixes=(SuggestedFix("Stop at such cells", "unreadable", "stop"),),
    )


def get_table_stem(name: str) -> str:
    """Return the sheet name if ``name`` is like "book.xlsx [Sheet]", and otherwise ``name`` without its suffix."""
    if " [" in name and name.endswith("]"):
        return name[name.index(" [") + 2 : -1]
    return name.rpartition(".")[0] or name
