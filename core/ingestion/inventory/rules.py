"""What the rows of an inventory export mean beyond their figures: statuses, repeats, preferences and units."""

import re

import numpy as np
import pandas as pd

from core.common.arrays import Bools
from core.common.group_codes import combine_codes
from core.common.notices import InputError, format_count, format_list, quote_text
from core.ingestion.config import FileRole, InventoryField
from core.ingestion.inference.inventory_columns import find_column, join_name_words
from core.ingestion.inventory.cells import has_time_unit, parse_field
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Period

Field = InventoryField
# A bare lead time of more than this, in the sales' periods, was probably meant in days.
MAX_BARE_LEAD_DAYS = 370
_CLOSED_PATTERN = (
    r"(fully |is )?(cancell?ed|closed|received|delivered|completed?|deleted|void(ed)?|rejected|done"
    r"|storniert|erledigt)"
)
_UNUSABLE_PATTERN = (
    r".*(damage|quarantin|block|expired|hold\b|scrap|defect|reject|gesperrt|unavailable|unsell).*"
)
_TRUE_PATTERN = r"y|yes|x|true|1|j|ja|oui|s[ií]"
_PACK_PATTERN = r"cs|cases?|ctns?|cartons?|bx|box(es)?|pk|packs?|pal|plt|pallets?"


class InventoryLayoutError(InputError):
    """The table cannot be used as it is laid out, as opposed to having an invalid cell."""


def apply_row_rules(table: Table, role: FileRole, names: dict[Field, str]) -> tuple[Table, list[str]]:
    """Return ``table`` without its repeated stock rows and closed orders, with preferred suppliers first."""
    if not len(table):
        return table, []
    if role is FileRole.ITEM_PARAMETERS:
        is_preferred = _match_flags(table, r"(is )?(preferred|primary|main|default)( supplier| vendor)?")
        return table.select_rows(np.argsort(~is_preferred, kind="stable")), []
    if role is FileRole.STOCK:
        codes = combine_codes((column.group_indices for column in table.columns.values()), len(table))
        table, notices = table.drop_rows(
            pd.Index(codes).duplicated(), noun="repeated row", cause="duplicates"
        )
    else:
        is_closed = _match_flags(table, _CLOSED_PATTERN)
        if Field.STATUS in names:
            is_closed |= _match_cells(table[names[Field.STATUS]], _CLOSED_PATTERN)
        table, notices = table.drop_rows(is_closed, noun="closed order", cause="statuses")
    return table, [notice.message for notice in notices]


def apply_value_rules(
    table: Table, names: dict[Field, str], values: pd.DataFrame, period: Period, sells_packs: bool
) -> list[str]:
    """Correct ``values``, which has a row for each of ``table``, in place, and return notes on what was done."""
    notes = []
    other_columns = [column for name, column in table.columns.items() if name not in names.values()]
    if Field.DUE_DATE in names and (fallback_name := find_column(Field.DUE_DATE, other_columns)):
        fallback_days = pd.Series(parse_field(table, fallback_name, Field.DUE_DATE, period))
        values[Field.DUE_DATE] = values[Field.DUE_DATE].fillna(fallback_days)
    if Field.ON_HAND in names and Field.STATUS in names:
        is_unusable = _match_cells(table[names[Field.STATUS]], _UNUSABLE_PATTERN)
        values.loc[is_unusable, Field.ON_HAND] = 0
        if is_unusable.any():
            count_text, rows = (
                format_count(int(is_unusable.sum()), "row"),
                format_list(table.row_numbers[is_unusable]),
            )
            notes.append(
                f"{table.name}: {count_text} of stock that cannot be sold (row {rows}). It is not counted."
            )
    for column in other_columns if Field.UNIT_COST in names else ():
        if re.fullmatch(r"price unit|(price|cost) per|preiseinheit", join_name_words(column.name)):
            values[Field.UNIT_COST] /= np.where(column.numbers > 0, column.numbers, 1)
            notes.append(f"{table.name}: each cost is divided by {quote_text(column.name)}.")
    if not sells_packs:
        notes += _convert_packs(table, names, values)
    if (
        Field.LEAD_TIME in names
        and period is not Period.DAY
        and not has_time_unit(table, names[Field.LEAD_TIME])
    ):
        name = names[Field.LEAD_TIME]
        notes.append(f"{table.name}: {quote_text(name)} names no unit, so it is in {period.noun}s.")
        if values[Field.LEAD_TIME].dropna().median() > MAX_BARE_LEAD_DAYS:
            raise InputError(
                f"{quote_text(name)} names no unit, and in {period.noun}s it would be over a year. Add the unit to "
                f"its header, as in {quote_text(f'{name} (days)')}.",
                table.name,
            )
    return notes


def names_packs(name: str) -> bool:
    return bool(re.search(rf"\b({_PACK_PATTERN})\b", join_name_words(name)))


def _convert_packs(table: Table, names: dict[Field, str], values: pd.DataFrame) -> list[str]:
    """Orders are planned in the sales' units, so a quantity in packs needs its pack size."""
    if Field.UNIT in names:
        column = table[names[Field.UNIT]]
        is_pack = _match_cells(column, _PACK_PATTERN)
        if is_pack.any():
            raise table.build_row_error(
                int(is_pack.argmax()),
                f"the quantity is in {quote_text(column.cells[is_pack.argmax()])}. Give it in the sales' units or, if "
                f"it already is, set {quote_text(Field.UNIT.label)} to none (--inventory-column unit=).",
            )
    notes = []
    for field in (Field.ON_HAND, Field.ON_ORDER, Field.QUANTITY, Field.MINIMUM_ORDER):
        if field in names and names_packs(names[field]):
            if Field.PACK_SIZE not in names:
                cause = (
                    f"{quote_text(names[field])} counts packs, and there is no pack size. Give it in units."
                )
                raise InventoryLayoutError(cause, table.name)
            values[field] *= values[Field.PACK_SIZE]
            notes.append(f"{table.name}: {quote_text(names[field])} is multiplied by the pack size.")
    return notes


def _match_cells(column: Column, pattern: str) -> Bools:
    return np.array([bool(re.fullmatch(pattern, text)) for text in column.normalized_texts], bool)[
        column.codes
    ]


def _match_flags(table: Table, name_pattern: str) -> Bools:
    """Mark the rows that say yes in a column whose name matches. A column of quantities is no flag."""
    row_mask = np.zeros(len(table), bool)
    for name, column in table.columns.items():
        if re.fullmatch(name_pattern, join_name_words(name)):
            is_quantity = column.is_numeric and re.search("received|delivered", name.lower())
            row_mask |= _match_cells(column, _TRUE_PATTERN) & (not is_quantity)
    return row_mask
