"""Reads what a budget's labels say about its years, its scale and its currency."""

import re

import numpy as np

from core.common import keywords
from core.ingestion.reshaping.melting import make_unique_column_name, melt_columns
from core.ingestion.reshaping.split_dates import add_assembled_date, build_composite_column
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import find_months_and_quarters, parse_dates
from core.ingestion.tables.table import Table
from core.ingestion.tables.year_labels import match_year_label

_SCALE_PATTERNS = {
    1e3: re.compile(r"(?<!\d)000s?\b|thousands?|\b(k|tsd|teur|keur|kusd|kgbp)\b"),
    1e6: re.compile(r"millions?|\b(mn|mio|meur|musd)\b|[$€£] ?m\b|\(m\)"),
}
_CURRENCY_BY_SYMBOL = {"€": "EUR", "£": "GBP", "₹": "INR"}
_CURRENCY_CODES = frozenset(
    {"USD", "EUR", "GBP", "CHF", "JPY", "CNY", "CAD", "AUD", "INR", "SEK", "NOK", "DKK", "PLN"}
)


def convert_annual_table(table: Table) -> Table | None:
    """Return ``table`` with a column of dates, if it has one figure per year, in rows or in columns."""
    names = list(table.columns)
    if any(find_months_and_quarters(names)) or not np.isnat(parse_dates(names, "ymd")).all():
        return None
    if (dates := add_assembled_date(table).date_column) and not all(map(_parse_year, dates.distinct_texts)):
        return None
    if any(
        all(find_months_and_quarters(column.distinct_texts[:4].tolist())) for column in table.columns.values()
    ):
        return None
    for column in table.columns.values():
        if keywords.contains_keyword(column.name, "year fy jahr period") and all(
            map(_parse_year, column.distinct_texts)
        ):
            return table.add_column(build_composite_column(column.name, [column], _parse_year))
    year_names = [name for name in names if _parse_year(name) and table[name].is_numeric]
    value_names = [name for name in year_names if keywords.contains_keyword(name, "budget")] or year_names
    table = table.drop_columns([name for name in year_names if name not in value_names])
    years = list(map(_parse_year, value_names))
    date_name = make_unique_column_name(table, "Year")
    if len(set(years)) == 1:
        return table.add_column(Column.build_from_texts(date_name, years[:1] * len(table)))
    if years and len(set(years)) == len(years):
        return melt_columns(table, value_names, date_name, value_names[0], years)
    return None


def _parse_year(text: str) -> str:
    """Return 1 January of the year in which a label such as "FY26" or "2025/26" ends, or an empty string."""
    match = match_year_label(re.sub(r"(?i)fy ?(\d\d)\b", r"FY20\1", text))
    if not match or not np.isnat(parse_dates([text], "ymd")[0]):
        return ""
    return f"{int(match['year']) + bool(match['next_year'])}-01-01"


def parse_scale(header: str) -> float:
    return next((scale for scale, pattern in _SCALE_PATTERNS.items() if pattern.search(header.lower())), 1)


def find_currencies(text: str) -> set[str]:
    """Return the ISO codes that ``text`` names. A dollar sign may stand for any dollar."""
    codes = {word.upper() for word in keywords.split_words(text)} & _CURRENCY_CODES
    codes |= {code for symbol, code in _CURRENCY_BY_SYMBOL.items() if symbol in text}
    return codes or ({"USD", "CAD", "AUD"} if "$" in text else set())
