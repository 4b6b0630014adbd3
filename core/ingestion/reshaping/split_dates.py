"""Assembles dates that are split across columns, such as Year and Month, or Date and Hour."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from core.common import keywords
from core.common.arrays import Ints, find_first_indices
from core.common.group_codes import combine_codes
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import parse_time_of_day
from core.ingestion.tables.table import Table

_KEYWORDS_BY_COMPONENT = {
    "year": "year yr fy jahr año année",
    "quarter": "quarter qtr quartal",
    "month": "month monat mes mois",
    "week": "week wk woche kw",
    "period": "period periode",
    "day": "day tag día jour",
}
_TIME_WORDS = {"time", "hour", "hr", "uhrzeit", "zeit", "stunde", "heure", "hora"}
_TIME_QUALIFIER_WORDS = {"of", "day", "local", "sale", *keywords.ORDER_KEYWORDS.split()}
_DATE_FORMATS = (
    (("year", "month", "day"), "{} {} {}"),
    (("year", "week"), "{}-W{}"),
    (("year", "period"), "{} P{}"),
    (("year", "month"), "{} {}"),
    (("year", "quarter"), "{}-Q{}"),
)


def add_assembled_date(table: Table) -> Table:
    """Add a date column such as "Year + Month", unless ``table`` already has dates finer than the year."""
    columns_by_component = {}
    for component, component_keywords in _KEYWORDS_BY_COMPONENT.items():
        for column in table.columns.values():
            name_words = [word for word in keywords.split_words(column.name) if word not in ("fiscal", "iso")]
            if 0 < len(name_words) < 3 and name_words[0] in component_keywords.split():
                columns_by_component[component] = column
    if "year" not in columns_by_component or table.date_column is not columns_by_component["year"]:
        return table
    for components, date_format in _DATE_FORMATS:
        if all(component in columns_by_component for component in components):
            columns = [columns_by_component[component] for component in components]
            name = " + ".join(column.name for column in columns)
            date_column = build_composite_column(name, columns, partial(_format_date, date_format))
            if date_column.is_date:
                return replace(table, columns={name: date_column, **table.columns})
    return table


def build_composite_column(name: str, columns: list[Column], format_cells: Callable[..., str]) -> Column:
    """Return a column whose text in each row is ``format_cells`` of the normalized cells of ``columns``."""
    codes = combine_codes((column.codes for column in columns), len(columns[0].codes))
    first_rows = find_first_indices(codes, int(codes.max(initial=-1)) + 1)
    cells_by_column = (column.normalized_texts[column.codes[first_rows]] for column in columns)
    distinct_column = Column.build_from_texts(name, list(map(format_cells, *cells_by_column, strict=True)))
    return replace(distinct_column, codes=distinct_column.codes[codes])


def _format_date(date_format: str, *components: str) -> str:
    """Fill ``date_format`` with ``components``, without the prefix of values such as "q1" and "w12"."""
    return date_format.format(
        *(component.lstrip("qwp") if component[-1:].isdigit() else component for component in components)
    )


def find_time_column(table: Table, excluded_names: Collection[str]) -> tuple[str, Ints] | None:
    """Return the name of a column that holds the time of day, and each row's seconds since midnight."""
    for name, column in table.columns.items():
        name_words = set(keywords.split_words(name))
        has_time_name = name_words & _TIME_WORDS and name_words <= _TIME_WORDS | _TIME_QUALIFIER_WORDS
        if name in excluded_names or not has_time_name or len(column.raw_values) <= 1:
            continue
        seconds = np.array([parse_time_of_day(text) for text in column.normalized_texts])
        if np.isnan(seconds).any():
            continue
        # Hours numbered from 1 to 24 denote the end of each hour.
        if seconds.max() == 86_400 and seconds.min() >= 3600:
            seconds -= 3600
        return name, seconds.astype(np.int64)[column.codes]
    return None
