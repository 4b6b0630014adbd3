"""Unpivots tables whose dates are split between the headers and the rows, such as a row per year by months."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from core.common import keywords
from core.ingestion.reshaping.melting import build_total_column_notices, make_unique_column_name, melt_columns
from core.ingestion.reshaping.split_dates import build_composite_column
from core.ingestion.tables.calendar_names import parse_month_names
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import find_months_and_quarters
from core.ingestion.tables.table import HEADER_LEVEL_SEPARATOR, Table
from core.ingestion.tables.year_labels import compute_calendar_years, match_year_label


def unpivot_year_grid(table: Table) -> Table:
    """Return a year grid as a long table with one date column.

    Any other table keeps its layout, but its month or quarter headers may get the year in its name.
    """
    names = list(table.columns)
    for find_headers, find_row_labels in (
        (find_months_and_quarters, _find_years),
        (_find_years, find_months_and_quarters),
    ):
        headers = list(compress(names, find_headers(names)))
        for column in table.columns.values() if len(headers) > 1 else ():
            if column.name not in headers and _has_matching_labels(column, find_row_labels):
                return _melt_year_grid(table, headers, column, has_year_headers=find_headers is _find_years)
    return _melt_header_levels(_melt_year_blocks(_append_year_to_headers(table)))


def _melt_year_grid(table: Table, headers: list[str], label_column: Column, has_year_headers: bool) -> Table:
    labels = label_column.normalized_texts.tolist()
    lower_headers = Column.build_from_texts("", headers).normalized_texts.tolist()
    years, months = (lower_headers, labels) if has_year_headers else (labels, lower_headers)
    months = list(compress(months, find_months_and_quarters(months)))
    dates = {}
    for year in years:
        if year_label := match_year_label(year):
            for month, calendar_year in zip(months, compute_calendar_years(year_label, months), strict=True):
                dates[(year, month) if has_year_headers else (month, year)] = f"{month} {calendar_year}"
    return _melt_grid(table, headers, label_column.name, lambda *cells: dates.get(cells, " ".join(cells)))


def _melt_grid(table: Table, headers: list[str], label_name: str, format_date: Callable[..., str]) -> Table:
    """Melt the columns ``headers``, dating each cell as ``format_date(header, row label)``."""
    total_names = [name for name in table.columns if keywords.contains_keyword(name, keywords.TOTAL_KEYWORDS)]
    header_name = make_unique_column_name(table, "Header")
    value_name = make_unique_column_name(table, "Sales")
    date_name = make_unique_column_name(table, "Date")
    long_table = melt_columns(table.drop_columns(total_names), headers, header_name, value_name)
    date_components = [long_table[header_name], long_table[label_name]]
    columns = {date_name: build_composite_column(date_name, date_components, format_date)}
    columns |= long_table.drop_columns((header_name, label_name)).columns
    notices = (*table.notices, *build_total_column_notices(table.name, total_names))
    return replace(long_table, columns=columns, notices=notices)


def _melt_year_blocks(table: Table) -> Table:
    """Melt a sheet with a block per year. The first year is in its headers, and each later one in a heading row."""
    first_column, *other_columns = table.columns.values()
    months = [name.rpartition(" ")[0] for name in table.columns]
    headers = list(compress(table.columns, find_months_and_quarters(months)))
    if len(headers) < 3 or first_column.name in headers:
        return table
    is_heading = np.array([bool(match_year_label(text)) for text in first_column.distinct_texts])
    is_heading = is_heading[first_column.codes]
    for column in other_columns if is_heading.any() else ():
        is_heading &= ~column.filled_row_mask
    is_repeated_header = np.isin(table[headers[0]].cells, months)
    if not (is_heading[:-1] & is_repeated_header[1:]).any():
        return table
    heading_texts = np.array(["", *first_column.cells[is_heading]], object)
    heading_column = Column.build_from_texts(
        make_unique_column_name(table, "Heading"), heading_texts[is_heading.cumsum()]
    )
    lower_headers = Column.build_from_texts("", headers).normalized_texts.tolist()
    months = [header.rpartition(" ")[0] for header in lower_headers]

    def format_date(header: str, heading: str) -> str:
        if year_label := match_year_label(heading):
            index = lower_headers.index(header)
            return f"{months[index]} {compute_calendar_years(year_label, months)[index]}"
        return header

    table = table.add_column(heading_column).select_rows(~(is_heading | is_repeated_header))
    return _melt_grid(table, headers, heading_column.name, format_date)


def _melt_header_levels(table: Table) -> Table:
    """Melt headers that have a date above a label, such as Quantity and Value under each month."""
    headers = [name for name in table.columns if HEADER_LEVEL_SEPARATOR in name]
    if not headers:
        return table
    date_name, label_name, value_name = (
        make_unique_column_name(table, name) for name in ("Date", "Measure", "Sales")
    )
    dates, labels = zip(*(header.split(HEADER_LEVEL_SEPARATOR, 1) for header in headers), strict=True)
    dated_table = melt_columns(table, headers, date_name, value_name, dates)
    dated_table = dated_table.add_column(
        melt_columns(table, headers, label_name, value_name, labels)[label_name]
    )
    return dated_table.drop_columns(
        [name for name in table.columns if keywords.contains_keyword(name, keywords.TOTAL_KEYWORDS)]
    )


def _append_year_to_headers(table: Table) -> Table:
    """Append the year in the name of ``table`` to its month or quarter headers, unless that is ambiguous."""
    year_label = match_year_label(table.stem) or _find_single_year(table.stem)
    names = list(table.columns)
    headers = list(compress(names, find_months_and_quarters(names))) if year_label else []
    if not year_label or len(headers) < 3:
        return table
    if not (year_label["next_year"] or parse_month_names(headers)[0] == 1 or headers[0].lower() == "q1"):
        return table
    years = dict(zip(headers, compute_calendar_years(year_label, headers), strict=True))
    columns = (
        replace(column, name=f"{name} {years[name]}") if name in years else column
        for name, column in table.columns.items()
    )
    return replace(table, columns={column.name: column for column in columns})


def _find_single_year(text: str) -> re.Match[str] | None:
    years = re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", text)
    return match_year_label(years[0]) if len(years) == 1 else None


def _find_years(texts: list[str]) -> list[bool]:
    is_bare = (re.fullmatch(r"(?i)(fy ?)?\d{4}( ?[-/–] ?\d+)?", text) for text in texts)
    return [bool(match and match_year_label(match[0])) for match in is_bare]


def _has_matching_labels(column: Column, find_labels: Callable[[list[str]], list[bool]]) -> bool:
    """Return whether ``find_labels`` accepts the values of ``column``, allowing one exception for a total row."""
    value_count = len(column.raw_values)
    return value_count < 200 and sum(find_labels(column.distinct_texts.tolist())) >= max(2, value_count - 1)
