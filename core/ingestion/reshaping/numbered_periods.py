"""Converts periods that are numbered but not dated, such as W0 to W51, to dates."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from core.common import keywords
from core.common.notices import InputError, Notice, SuggestedFix, quote_text
from core.ingestion.config import ImportConfig
from core.ingestion.reshaping.wide_tables import MIN_PERIOD_COLUMNS
from core.ingestion.tables.calendar_names import parse_month_names
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import count_spanned_months, parse_dates
from core.ingestion.tables.period_labels import count_periods_per_year, find_fiscal_periods
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Calendar, Period

# A repeated header has been given a suffix such as " (2)".
_NUMBERED_LABEL_PATTERN = re.compile(r"(\D*?)[\s_.-]*(\d{1,5})(?: \(\d+\))?")
# The last quarter, month, four-week period or week of a year.
_YEAR_END_NUMBERS = (4, 12, 13, 52, 53)
_KEYWORDS_BY_PERIOD = {
    Period.DAY: "d day tag",
    Period.WEEK: "w wk week kw woche",
    Period.MONTH: "m month monat mo",
    Period.QUARTER: "q quarter qtr",
}
_GENERIC_PERIOD_KEYWORDS = "p period t time step"
FIRST_DATE_FIX = SuggestedFix("Give the first date", "first_date", None)


def convert_numbered_periods(table: Table, import_config: ImportConfig) -> Table:
    """Replace the numbered headers of ``table``, or else its first column of period numbers, with dates."""
    if header_sequence := _find_numbered_sequence(list(table.columns)):
        prefix, numbers_by_label = header_sequence
        dates = _convert_labels_to_dates(table, prefix, numbers_by_label, import_config)
        return _replace_headers(table, dict(zip(numbers_by_label, dates, strict=True)))
    for name, column in table.columns.items():
        if len(column.raw_values) >= 100_000:
            continue
        sequence = _find_numbered_sequence(column.distinct_texts.tolist())
        if sequence is None:
            continue
        prefix, numbers_by_label = sequence
        prefix = prefix or keywords.normalize_name(name)
        is_period_column = (
            name == import_config.date
            or _infer_period_from_prefix(prefix)
            or keywords.contains_keyword(prefix, _GENERIC_PERIOD_KEYWORDS)
        )
        if is_period_column and len(numbers_by_label) == len(column.raw_values):
            dates = _convert_labels_to_dates(table, prefix, numbers_by_label, import_config)
            return table.add_column(_replace_cells(column, dict(zip(numbers_by_label, dates, strict=True))))
    return table


def date_fiscal_labels(
    tables: dict[str, Table], first_date: str | None
) -> tuple[dict[str, Table], list[Notice]]:
    """Date labels such as "FY24 P03" from ``first_date``. Without it, report the dates that they are given."""
    labels_by_table = {
        name: table.date_column.distinct_texts.tolist() if table.date_column else list(table.columns)
        for name, table in tables.items()
        if not table.date_column or _find_fiscal_labels(table, [table.date_column.distinct_texts[0]])[0]
    }
    numbers: dict[str, int] = {}
    period = Period.MONTH
    all_labels = [label for labels in labels_by_table.values() for label in labels]
    for name in labels_by_table:
        if not numbers:
            numbers, period = _find_fiscal_labels(tables[name], all_labels)
    if not numbers or (period is not Period.QUARTER and len(numbers) < MIN_PERIOD_COLUMNS):
        return tables, []
    if not first_date:
        first_label = min(numbers, key=numbers.__getitem__)
        message = (
            f"Fiscal periods such as {quote_text(first_label)} are dated as if the first {period.noun} of each "
            "year began in January. If it does not, give the date of the earliest period (--first-date)."
        )
        return tables, [Notice("fiscal_labels", message, suggested_fixes=(FIRST_DATE_FIX,))]
    import_config = ImportConfig(first_date=first_date, period=period)
    dates = _convert_labels_to_dates(next(iter(tables.values())), "", numbers, import_config)
    dates_by_label = dict(zip(numbers, dates, strict=True))
    return {
        name: table.add_column(_replace_cells(table.date_column, dates_by_label))
        if table.date_column
        else _replace_headers(table, dates_by_label)
        for name, table in tables.items()
    }, []


def _find_fiscal_labels(table: Table, labels: list[str]) -> tuple[dict[str, int], Period]:
    """Return the consecutive number of each of ``labels`` that is a fiscal period or quarter, and which it is."""
    labels_by_text = {label.lower(): label for label in labels}
    if periods := find_fiscal_periods(list(labels_by_text)):
        count = count_periods_per_year(periods)
        numbers = {labels_by_text[text]: count * year + number for text, (year, number) in periods.items()}
        return numbers, Period.MONTH if count == 12 else Period.FOUR_WEEKS
    has_fiscal_name = bool(
        table.date_column and keywords.contains_keyword(table.date_column.name, "fiscal fy")
    )
    quarters = [
        label
        for label in labels
        if (has_fiscal_name or "fy" in label.lower()) and count_spanned_months(label) == 3
    ]
    months = parse_dates(quarters, "ymd").astype("datetime64[M]").astype(int)
    return dict(zip(quarters, (months // 3).tolist(), strict=True)), Period.QUARTER


def _replace_headers(table: Table, dates_by_label: dict[str, str]) -> Table:
    columns = (replace(column, name=dates_by_label.get(name, name)) for name, column in table.columns.items())
    return replace(table, columns={column.name: column for column in columns})


def _replace_cells(column: Column, dates_by_label: dict[str, str]) -> Column:
    dates = Column.build_from_texts(
        column.name, [dates_by_label.get(text, text) for text in column.distinct_texts]
    )
    return replace(dates, codes=dates.codes[column.codes], date_order=column.date_order)


def _find_numbered_sequence(labels: list[str]) -> tuple[str, dict[str, int]] | None:
    """Return the most common prefix of the numbered ``labels``, and the number of each label that has it.

    Returns None if those numbers are too few or too sparse to be periods.
    """
    numbers_by_prefix: dict[str, dict[str, int]] = defaultdict(dict)
    for label, month in zip(labels, parse_month_names(labels), strict=True):
        if month:
            # A fiscal year continues past December, so earlier months are numbered from 13.
            first_month = next(iter(numbers_by_prefix["month"].values()), month)
            numbers_by_prefix["month"][label] = first_month + (month - first_month) % 12
        elif match := _NUMBERED_LABEL_PATTERN.fullmatch(label):
            numbers_by_prefix[match[1].lower()][label] = int(match[2])
    prefix = max(numbers_by_prefix, key=lambda candidate: len(numbers_by_prefix[candidate]), default="")
    numbers_by_label = _continue_past_year_ends(numbers_by_prefix[prefix])
    numbers = set(numbers_by_label.values())
    is_sequence = (
        prefix != "column"
        and len(numbers) >= MIN_PERIOD_COLUMNS
        and max(numbers) - min(numbers) < 2 * len(numbers)
    )
    return (prefix, numbers_by_label) if is_sequence else None


def _continue_past_year_ends(numbers_by_label: dict[str, int]) -> dict[str, int]:
    """Renumber a rising sequence that restarts at each new year, so that week 1 after week 52 is week 53."""
    numbers = np.array(list(numbers_by_label.values()), int)
    is_restart = np.diff(numbers) < 0
    if not (np.isin(numbers[:-1][is_restart], _YEAR_END_NUMBERS) & (numbers[1:][is_restart] == 1)).all():
        return numbers_by_label
    numbers[1:] += np.cumsum(numbers[:-1] * is_restart)
    return dict(zip(numbers_by_label, numbers.tolist(), strict=True))


def _infer_period_from_prefix(prefix: str) -> Period | None:
    for period, period_keywords in _KEYWORDS_BY_PERIOD.items():
        if keywords.contains_keyword(prefix, period_keywords):
            return period
    return None


def _convert_labels_to_dates(
    table: Table, prefix: str, numbers_by_label: dict[str, int], import_config: ImportConfig
) -> list[str]:
    """Return the ISO date of each label, where the lowest number falls on ``import_config.first_date``."""
    inferred_period = _infer_period_from_prefix(prefix)
    period = inferred_period or import_config.period
    first_label = min(numbers_by_label, key=numbers_by_label.__getitem__)
    if not (import_config.first_date and period):
        period_hint = "" if inferred_period else " and the period (--period)"
        cause = (
            f"its periods are numbered from {quote_text(first_label)}, but not dated. "
            f"Specify the date of the first (--first-date){period_hint}."
        )
        raise InputError(cause, table.name, suggested_fixes=(FIRST_DATE_FIX,))
    start_date = np.array([import_config.first_date], "datetime64[s]")
    start_offset = int(start_date.astype(period.datetime_dtype).astype(np.int64)[0] % period.unit_count)
    calendar = Calendar(period, start_offset)
    period_offsets = np.array(list(numbers_by_label.values())) - numbers_by_label[first_label]
    period_numbers = calendar.compute_period_numbers(start_date) + period_offsets
    return calendar.format_iso(calendar.compute_label_dates(period_numbers)).tolist()
