"""Recognises tables of stock, open orders and item parameters, and the field that each of their columns holds."""

import re
from collections.abc import Collection

import numpy as np

from core.common import keywords
from core.ingestion.config import FileRole, InventoryField
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

Field = InventoryField
PARAMETER_FIELDS = (
    Field.SUPPLIER,
    Field.LEAD_TIME,
    Field.REVIEW_PERIOD,
    Field.MINIMUM_ORDER,
    Field.PACK_SIZE,
    Field.UNIT_COST,
    Field.SERVICE_LEVEL,
    Field.FILL_RATE,
    Field.HOLDING_COST,
    Field.SHORTAGE_COST,
)
# In the order in which they claim columns.
FIELDS_BY_ROLE = {
    FileRole.STOCK: (*PARAMETER_FIELDS, Field.ON_ORDER, Field.STOCK_DATE, Field.STATUS, Field.ON_HAND),
    FileRole.OPEN_ORDERS: (Field.DUE_DATE, Field.STATUS, Field.UNIT, Field.RECEIVED, Field.QUANTITY),
    FileRole.ITEM_PARAMETERS: PARAMETER_FIELDS,
}
DATE_FIELDS = (Field.STOCK_DATE, Field.DUE_DATE)
TEXT_FIELDS = (Field.SUPPLIER, Field.STATUS, Field.UNIT)
OUTSTANDING_PATTERN = r"\b(open|outstanding|remaining|balance|due|pending|offen\w*|rest\w*|to receive)\b"

_QUANTITY_PATTERN = rf"\b({keywords.QUANTITY_KEYWORDS.replace(' ', '|')}|pcs)\b|menge"
_NOT_QUANTITY_PATTERN = (
    r"value|cost|price|amount|wert|preis|date|code|\b(id|no|nr|number|line|days?|weeks?)\b"
)
# For each field: the patterns of its column's name, best first, and a pattern that the name must not contain.
_NAME_PATTERNS = {
    Field.SUPPLIER: (
        (r"^(supplier|vendor) name$", r"supplier|vendor|lieferant|fournisseur|proveedor|fornitore|leverancier"),
        r"lead|time|cost|price|sku|item|part|min|pack|moq|product|article",
    ),
    Field.LEAD_TIME: (
        (r"lead ?time|^lt\b|^lead\b|deliv\w* (time|days)|lieferzeit|beschaffungszeit|délai|plazo|levertijd",),
        r"\b(sd|std|dev\w*|var\w*|max|min|demand)\b",
    ),
    Field.REVIEW_PERIOD: ((r"^review\b|order (cycle|interval)|bestell(rhythmus|intervall)",), "date|score|count"),
    Field.MINIMUM_ORDER: (
        (r"\bmoq\b|\bmin(imum)? ?(order|lot)|^min(imum)?( qty| quantity)?$|mindestbestell",),
        r"value|amount|wert",
    ),
    Field.PACK_SIZE: (
        (r"\b(pack|case|carton|lot|batch) ?(size|qty|quantity|pack)|multiple|rounding|per (pack"
         r"|case|carton|box)|^(pack|vpe)$",),
        r"cost|price",
    ),
    Field.UNIT_COST: (
        (r"unit ?cost|cost per unit|(purchase|buy|cost) price|einkaufspreis|^ek\b", r"\b(cost|coût|coste|costo)\b"),
        r"total|holding|carrying|short|stock|lost|order|value|case|pack|cent(er|re)|backlog",
    ),
    Field.SERVICE_LEVEL: ((r"service( ?level|grad)?$|service ?level|^csl$",), r"fill"),
    Field.FILL_RATE: ((r"fill ?rate",), None),
    Field.HOLDING_COST: ((r"holding|carrying|lagerkosten",), None),
    Field.SHORTAGE_COST: ((r"shortage|(stock ?out|lost sales?|backorder) cost|fehlmengenkosten",), None),
    Field.ON_ORDER: ((r"on ?order|^ordered\b|open (po|order)", r"transit|incoming|inbound"), _NOT_QUANTITY_PATTERN),
    Field.STOCK_DATE: (
        (r"^((stock|snapshot|inventory|report|as of|as at) ?)?(date|datum|fecha|day|week|month)?$|stichtag",),
        None,
    ),
    Field.ON_HAND: (
        (r"on ?hand|\b(soh|qoh)\b", r"stock|inventory|bestand|existencia|voorraad"
         r"|giacenza", r"available|unrestricted|balance"),
        rf"{_NOT_QUANTITY_PATTERN}|safety|\b(min\w*|max\w*|opening|start|out|reorder|cover|target)\b|sicherheit|melde",
    ),
    Field.DUE_DATE: (
        (r"confirmed|promised|\beta\b", r"due|expected|requested|arriv|deliver|receipt|liefer"
         r"|livraison|entrega", r"^date$"),
        None,
    ),
    Field.STATUS: ((r"\b(status|statut|estado)\b",), None),
    Field.UNIT: ((r"^((order|purchase) )?(uom|unit|unit of measure|einheit)$",), None),
    Field.RECEIVED: ((r"received|delivered|geliefert",), _NOT_QUANTITY_PATTERN),
    Field.QUANTITY: (
        (OUTSTANDING_PATTERN, r"ordered|on ?order", _QUANTITY_PATTERN),
        rf"{_NOT_QUANTITY_PATTERN}|pack|min",
    ),
}  # fmt: skip
STOCK_FILE_KEYWORDS = "stock inventory bestand soh hand existencias inventario voorraad"
_PARAMETER_FILE_KEYWORDS = "parameter lead replenishment"


def join_name_words(name: str) -> str:
    return " ".join(keywords.split_words(name))


def find_field_columns(
    table: Table, role: FileRole, configured_names: dict[Field, str], key_names: Collection[str] = ()
) -> dict[Field, str]:
    """Return the column of each field that ``table`` has. Only a supplier can also be one of ``key_names``."""
    fields = FIELDS_BY_ROLE[role]
    names = {
        field: column.name
        for field in fields
        if field in configured_names and (column := table.find_column(configured_names[field]))
    }
    for field in fields:
        if field in names or configured_names.get(field) == "":
            continue
        columns = [
            column
            for column in list(table.columns.values())[:MAX_INFERENCE_COLUMNS]
            if column.name not in names.values() and (column.name not in key_names or field is Field.SUPPLIER)
        ]
        if column_name := find_column(field, columns):
            names[field] = column_name
    return names


def find_quantity_fallback(table: Table, used_names: Collection[str]) -> str | None:
    """Return the column that must be the table's quantity: the only one so named, or the only one with numbers."""
    names = [
        name
        for name, column in table.columns.items()
        if name not in used_names
        and column.is_numeric
        and not column.is_date
        and not re.search(_NOT_QUANTITY_PATTERN, join_name_words(name))
    ]
    names = [name for name in names if re.search(_QUANTITY_PATTERN, join_name_words(name))] or names
    return names[0] if len(names) == 1 else None


def find_column(field: Field, columns: list[Column]) -> str | None:
    patterns, excluded_pattern = _NAME_PATTERNS[field]
    for pattern in patterns:
        for column in columns:
            words = join_name_words(column.name)
            if not (words and re.search(pattern, words)) or (
                excluded_pattern and re.search(excluded_pattern, words)
            ):
                continue
            if _can_hold_field(column, field):
                return column.name
    return None


def _can_hold_field(column: Column, field: Field) -> bool:
    if field is Field.DUE_DATE and not column.is_numeric:
        # Placeholders, such as TBD, may outnumber the dates.
        return not np.isnat(column.date_candidates[0]).all()
    if field in DATE_FIELDS:
        return column.is_date
    if field in (Field.UNIT, Field.STATUS):
        return not column.is_numeric
    if field in TEXT_FIELDS or not len(column.sample_values):
        return True
    has_digits = any(re.search(r"\d", text) for text in column.sample_values.to_pylist())
    if not has_digits or column.is_numeric:
        return has_digits
    # In a short table, one unreadable cell makes a column text. Keeping the column lets the error name that row.
    return not column.is_date and (field in PARAMETER_FIELDS or np.isfinite(column.numbers).mean() >= 0.5)


def infer_inventory_roles(tables: list[Table]) -> dict[str, FileRole]:
    """Return the roles of those ``tables`` that are clearly about inventory. One is always left for the sales.

    Stock by date stays a side table, as does a list of products that also has their stock or lead times.
    """
    roles = {}
    dated_tables = [table for table in tables if table.date_column]
    largest_table = max(tables, key=lambda table: len(table) * len(table.columns), default=None)
    for table in tables:
        stock_columns = find_field_columns(table, FileRole.STOCK, {})
        has_parameters = not stock_columns.keys().isdisjoint(PARAMETER_FIELDS)
        date_name = stock_columns.get(Field.STOCK_DATE)
        is_snapshot = not date_name or table[date_name].distinct_count == 1
        if not is_snapshot or (table is largest_table and dated_tables in ([], [table])):
            continue
        if keywords.contains_keyword(table.name, STOCK_FILE_KEYWORDS):
            has_quantity = any(re.search(_QUANTITY_PATTERN, join_name_words(name)) for name in table.columns)
            has_sales_dates = table.date_column and table is largest_table
            if Field.ON_HAND in stock_columns or (has_quantity and not has_sales_dates):
                roles[table.name] = FileRole.STOCK
        elif has_parameters and keywords.contains_keyword(table.name, _PARAMETER_FILE_KEYWORDS):
            roles[table.name] = FileRole.ITEM_PARAMETERS
    has_stock = FileRole.STOCK in roles.values() or any(map(has_stock_column, tables))
    for table in tables if has_stock else ():
        order_columns = find_field_columns(table, FileRole.OPEN_ORDERS, {})
        has_order_name = keywords.contains_keyword(table.name, keywords.OPEN_ORDER_KEYWORDS)
        has_only_due_dates = "due" in keywords.split_words(
            table.date_column.name if table.date_column else ""
        )
        if (
            table.name not in roles
            and table is not largest_table
            and Field.QUANTITY in order_columns
            and (has_order_name or has_only_due_dates)
            and not (largest_table and largest_table.has_columns(table.columns))
        ):
            roles[table.name] = FileRole.OPEN_ORDERS
    return roles if len(roles) < len(tables) else {}


def has_stock_column(table: Table) -> bool:
    """A flag that says whether an item was in stock is not a figure of stock."""
    name = find_field_columns(table, FileRole.STOCK, {}).get(Field.ON_HAND)
    return name is not None and not np.isin(np.nan_to_num(table[name].distinct_numbers), (0, 1)).all()
