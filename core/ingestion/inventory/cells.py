"""Parses the cells of one field of an inventory table."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from core.common.arrays import Floats
from core.ingestion.config import InventoryField
from core.ingestion.inference.inventory_columns import DATE_FIELDS, TEXT_FIELDS, join_name_words
from core.ingestion.inventory.records import (
    DURATION_FIELDS,
    convert_to_days,
    find_invalid_values,
    normalize_values,
)
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Period

# Working days come first, because their names contain "days".
_DAYS_BY_UNIT_PATTERN = {
    r"(working|business|work) ?days?|arbeitstage?n?|werktage?n?": 7 / 5,
    r"d|days?|daily|tage?n?|jours?|d[ií]as?|dagen": 1,
    r"w|wks?|weeks?|weekly|wochen?|semaines?|semanas?": 7,
    r"m|mo|mths?|months?|monthly|monate?n?|mois|mes(es)?": Period.MONTH.duration_days,
    r"yrs?|years?|yearly|annual|annum|jahre?": Period.YEAR.duration_days,
}
# Such as TBD, 00.00.0000 and 9999-12-31.
_NO_DATE_PATTERN = re.compile(r"^[^1-9]*$|\b(9999|2099|1900|1899)\b")
_TRAILING_WORDS_PATTERN = re.compile(r"(?<=\d)\s*[^\W\d_][^\d]*$")


def find_unit_days(text: str) -> float | None:
    """Return the length in days of the unit of time that ``text`` names, such as 7 for "Lead time (weeks)"."""
    words = join_name_words(text)
    return next(
        (days for pattern, days in _DAYS_BY_UNIT_PATTERN.items() if re.search(rf"\b({pattern})\b", words)),
        None,
    )


def split_duration(text: str) -> tuple[str, float | None]:
    """Return the number in a text such as "3 weeks" and its unit in days, or else ``text`` and None."""
    if (match := _TRAILING_WORDS_PATTERN.search(text)) and (days := find_unit_days(match.group())):
        return text[: match.start()], days
    return text, None


def find_time_unit_column(table: Table) -> Column | None:
    for column in table.columns.values():
        texts = column.sample_values.to_pylist()
        is_unit_name = re.search(r"unit|uom|einheit", column.name.lower())
        if is_unit_name and texts and all(text.isalpha() and find_unit_days(text) for text in texts):
            return column
    return None


def has_time_unit(table: Table, name: str) -> bool:
    has_cell_unit = any(split_duration(text)[1] for text in table[name].distinct_texts)
    return bool(has_cell_unit or find_unit_days(name) or find_time_unit_column(table))


def parse_field(table: Table, name: str, field: InventoryField, period: Period) -> np.ndarray:
    """Return the column ``name`` in the units of ``InventoryTable``. A time without a unit is in ``period``."""
    column = table[name]
    if field in TEXT_FIELDS:
        return np.where(column.null_value_mask[column.codes], None, column.cells)
    if field in DATE_FIELDS:
        return _parse_days(table, name)
    unit_days: Floats | float = find_unit_days(name) or period.duration_days
    if field in DURATION_FIELDS and len(table):
        if not find_unit_days(name) and (unit_column := find_time_unit_column(table)):
            cells = np.where(column.null_value_mask[column.codes], "", column.cells + " " + unit_column.cells)
            column = replace(Column.build_from_texts(name, cells), decimal_mark=column.decimal_mark)
        texts, cell_units = zip(*map(split_duration, column.distinct_texts), strict=True)
        unit_days = np.array([days or unit_days for days in cell_units])
        table = table.add_column(replace(column, raw_values=pa.array(texts, pa.string())))
    table.validate_numbers(name)
    values = normalize_values(field, table[name].distinct_numbers, unit_days)
    if field is InventoryField.HOLDING_COST:
        is_rate = np.array(["%" in text + name for text in column.distinct_texts], bool) & ~np.isnan(values)
        hint = "Give the cost of holding one unit, in money."
        table.reject_invalid_values(column, is_rate, cause="is a percentage", hint=hint)
    invalid_mask, requirement = find_invalid_values(field, values)
    table.reject_invalid_values(column, invalid_mask, cause=f"must be {requirement}", hint="")
    return values[column.codes]


def _parse_days(table: Table, name: str) -> Floats:
    column = table[name]
    is_placeholder = np.array([bool(_NO_DATE_PATTERN.search(text)) for text in column.distinct_texts], bool)
    is_dated = ~(column.null_value_mask | is_placeholder)[column.codes]
    days = np.full(len(table), np.nan)
    if is_dated.any():
        days[is_dated] = convert_to_days(table.select_rows(is_dated).parse_date_column(name))
    return days
