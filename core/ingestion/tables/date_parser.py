"""Parses dates as people and spreadsheets write them. One date order applies to a whole column."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from core.ingestion.tables.calendar_names import (
    get_weekday_words,
    parse_month_names,
    select_month_numbers,
    split_date_words,
)
from core.ingestion.tables.period_labels import parse_period_labels
from core.timeseries.dates import Dates

DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

# The zone and the UTC offset are matched but ignored, because sales follow local time.
_TIME_PATTERN = re.compile(
    r"(?:t|,?\s+)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"\s*(?:(?P<meridiem>[ap])\.? ?m\b\.?)?\s*(?:[a-z]{1,5}|[a-z]+/[a-z_/]+)?\s*(?:[-+]\d\d?(?::?\d\d)?)?"
    r"\s*(?:[a-z]{3,5}|[(\[].*[)\]])?(?P<year> \d{4})?$"
)
_QUARTER_PATTERN = re.compile(
    r"(?:(?P<leading_year>\d{4})|fy ?(?P<fiscal_year>\d{4}|\d\d))[-/ ]?q(?P<trailing_quarter>[1-4])"
    r"|q(?P<leading_quarter>[1-4])[-/ ]?(?:fy ?|')?(?P<trailing_year>\d{4}|\d\d)"
)
# A mark that a figure is preliminary, revised or estimated, as in "Feb. 2024(p)".
_FOOTNOTE_PATTERN = re.compile(r"\s*(\([prea]\)|\*+)$")
_ISO_DATE_PATTERN = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
# Matches a date whose first two fields have at most two digits, so that its meaning depends on the date order.
_ORDER_DEPENDENT_PATTERN = re.compile(r"\D*\d\d?[-/. ]+\d\d?[-/. ]+\d")
_DIGIT_PATTERN = re.compile(r"\d")
_WORD_PATTERN = re.compile(r"[^\W\d]")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_MINUTES_PER_DAY = 1440
_VALID_YEARS = range(1800, 2300)


def parse_dates(texts: Sequence[str], order: DateOrder, allow_bare_numbers: bool = False) -> Dates:
    """Return ``texts`` as ``datetime64[s]``, with NaT for each text that is not a date.

    If ``allow_bare_numbers`` is true, years and Excel serial numbers are also accepted.
    """
    # A large export has tens of thousands of distinct timestamps, nearly always in ISO format.
    if len(texts) > 1000 and all(map(_ISO_DATE_PATTERN.fullmatch, texts)):
        with suppress(ValueError):
            return np.array(texts, "datetime64[s]")
    split_texts = [_split_time(unicodedata.normalize("NFKC", text).lower()) for text in texts]
    date_texts = list(
        dict.fromkeys(date_text for date_text, _ in split_texts if _DIGIT_PATTERN.search(date_text))
    )
    dates_by_text: dict[str, datetime | None] = dict(parse_period_labels(date_texts))
    month_numbers = select_month_numbers(date_texts) if any(map(_WORD_PATTERN.search, date_texts)) else {}
    for date_text in date_texts:
        if date_text not in dates_by_text:
            dates_by_text[date_text] = _try_parse_date(date_text, order, allow_bare_numbers, month_numbers)
    timestamps = [date + time if (date := dates_by_text.get(text)) else None for text, time in split_texts]
    return np.array(timestamps, "datetime64[s]")


def find_months_and_quarters(texts: Sequence[str]) -> list[bool]:
    """Return whether each of ``texts`` is a month name or a quarter, without a year."""
    return [
        bool(month or re.fullmatch(r"q[1-4]", text.strip().lower()))
        for text, month in zip(texts, parse_month_names(texts), strict=True)
    ]


def count_spanned_months(text: str) -> int:
    """Return 12 if ``text`` is a year, 3 if it is a quarter of a year, and otherwise 0."""
    if re.fullmatch(r"\d{4}", text):
        return 12
    return 3 if _QUARTER_PATTERN.fullmatch(text.lower()) else 0


def parse_time_of_day(text: str) -> float:
    """Return the seconds since midnight of a ``text`` such as "9", "09:58:11" or "1:05 PM", and otherwise NaN."""
    time_text = f"{text}:00" if text.isdigit() else text
    remainder, time_of_day = _split_time(f" {time_text.lower()}")
    return np.nan if remainder else time_of_day.total_seconds()


def infer_date_orders(
    texts: Sequence[str], parse_with_order: Callable[[DateOrder], Dates]
) -> list[DateOrder]:
    """Return the date orders that parse the most ``texts`` and give the most regularly spaced dates.

    ``parse_with_order`` parses ``texts`` in a given order. More than one result means that the order is ambiguous.
    """
    if not any(map(_ORDER_DEPENDENT_PATTERN.match, texts[:50])):
        return ["dmy"]
    dates_by_order = {order: parse_with_order(order) for order in DATE_ORDERS}
    valid_counts = {order: np.count_nonzero(~np.isnat(dates)) for order, dates in dates_by_order.items()}
    max_valid_count = max(valid_counts.values())
    scores = {}
    for order, dates in dates_by_order.items():
        if valid_counts[order] == max_valid_count:
            penalty = 0.01 if order == "ymd" else 0.0
            scores[order] = _compute_irregularity(dates[~np.isnat(dates)]) + penalty
    best_score = min(scores.values())
    candidates = [order for order, score in scores.items() if score <= best_score * 1.5]
    # A two-digit year is assumed to come first only if no other order is as good.
    candidates = [order for order in candidates if order != "ymd"] or candidates
    are_equivalent = np.array_equal(
        dates_by_order[candidates[0]], dates_by_order[candidates[-1]], equal_nan=True
    )
    return candidates[:1] if are_equivalent else candidates


def _compute_irregularity(dates: Dates) -> float:
    """Return max(interval) / median(interval) between the distinct days of ``dates``, or 1 if there is none."""
    intervals = np.diff(np.unique(dates.astype("datetime64[D]"))).astype(float)
    return float(intervals.max() / np.median(intervals)) if len(intervals) else 1.0


def _split_time(text: str) -> tuple[str, timedelta]:
    """Return the lower-case ``text`` without its trailing time of day, and that time, which is zero if absent."""
    match = _TIME_PATTERN.search(text) if ":" in text else None
    if not match:
        return text, timedelta()
    hour = int(match["hour"])
    minute = int(match["minute"])
    if hour > 24 or minute > 59:
        return text, timedelta()
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] == "p" else 0)
    return text[: match.start()] + (match["year"] or ""), timedelta(
        hours=hour, minutes=minute, seconds=int(match["second"] or 0)
    )


def _parse_year(digits: str) -> int:
    """Parse a year of two or four digits. Two-digit years are from 1960 to 2059."""
    if len(digits) not in (2, 4):
        raise ValueError(f"A year must have 2 or 4 digits, but {digits=}")
    year = int(digits)
    if len(digits) == 4:
        return year
    return year + (2000 if year < 60 else 1900)


def _try_parse_date(
    text: str, order: DateOrder, allow_bare_numbers: bool, month_numbers: dict[str, int]
) -> datetime | None:
    """Return the date in ``text``, or None if it is invalid or outside ``_VALID_YEARS``."""
    try:
        parsed_date = _parse_date(_FOOTNOTE_PATTERN.sub("", text), order, allow_bare_numbers, month_numbers)
    except ValueError, OverflowError:
        return None
    return parsed_date if parsed_date.year in _VALID_YEARS else None


def _parse_date(
    text: str, order: DateOrder, allow_bare_numbers: bool, month_numbers: dict[str, int]
) -> datetime:
    """Parse a lower-case number, quarter or calendar date. A period gives its first day."""
    if re.fullmatch(r"\d+(\.0+)?|\d{5}[.,]\d+", text):
        return _convert_number_to_date(float(text.replace(",", ".")), allow_bare_numbers)
    if match := _QUARTER_PATTERN.fullmatch(text):
        year = _parse_year(match["leading_year"] or match["fiscal_year"] or match["trailing_year"])
        quarter = int(match["trailing_quarter"] or match["leading_quarter"])
        return datetime(year, 3 * quarter - 2, 1)
    return _parse_calendar_date(text, order, allow_bare_numbers, month_numbers)


def _parse_calendar_date(
    text: str, order: DateOrder, allow_bare_numbers: bool, month_numbers: dict[str, int]
) -> datetime:
    """Parse a year, a month name or number, an optional day and an optional weekday."""
    # "2024m01" becomes "2024-01", as does the same month in Chinese, Japanese or Korean.
    text = re.sub(r"(?<=^\d{4})m(?=\d)|(?<=\d) ?[年月日년월일]", "-", text)
    numbers = re.findall(r"\d+", text)
    words = split_date_words(text)
    # A weekday comes before or after the month's name, and "mar" can be either.
    for start, stop in ((0, None), (1, None), (2, None), (0, -1)):
        month = month_numbers.get(" ".join(words[start:stop]))
        if month and get_weekday_words().issuperset(words[:start] + (words[stop:] if stop else [])):
            return _build_date_in_month(month, numbers)
    has_weekday = words and len(numbers) == 3 and get_weekday_words().issuperset(words)
    if not (has_weekday or re.fullmatch(r"(?:tháng|thg)?[\d\s/.'-]+(?:[гrр]\.?)?", text)):
        raise ValueError(f"{text=} is neither a numeric date nor a date with one month name")
    if len(numbers) == 2 and max(map(len, numbers)) == 4:
        month, year = sorted(numbers, key=len)
        is_unambiguous_month = len(month) == 2 and (allow_bare_numbers or text.startswith("0"))
        if "." in text and not is_unambiguous_month:
            raise ValueError(f"{text=} could be a decimal number")
        return datetime(int(year), int(month), 1)
    starts_with_year = bool(numbers) and len(numbers[0]) == 4
    fields = dict(zip("ymd" if starts_with_year else order, numbers, strict=True))
    return datetime(_parse_year(fields["y"]), int(fields["m"]), int(fields["d"]))


def _build_date_in_month(month: int, numbers: list[str]) -> datetime:
    """``numbers`` is a year, or a day and a year. The year comes first only if it has four digits."""
    if len(numbers) == 1:
        return datetime(_parse_year(numbers[0]), month, 1)
    if numbers and len(numbers[0]) == 4:
        year, day = numbers
    else:
        day, year = numbers
    return datetime(_parse_year(year), month, int(day))


def _convert_number_to_date(value: float, allow_bare_numbers: bool) -> datetime:
    """Interpret ``value`` as YYYYMMDD or YYYYMM or, if ``allow_bare_numbers``, as a year or an Excel serial number."""
    integer = int(value)
    if 19000101 <= integer <= 22991231:
        return datetime(integer // 10000, integer // 100 % 100, integer % 100)
    if 190001 <= integer <= 229912:
        return datetime(integer // 100, integer % 100, 1)
    if allow_bare_numbers and 1900 <= integer <= 2200:
        return datetime(integer, 1, 1)
    if allow_bare_numbers and 20_000 <= integer <= 75_000:
        return _EXCEL_EPOCH + timedelta(minutes=round(value * _MINUTES_PER_DAY))
    raise ValueError(f"{value=} is outside the range of every numeric date format")
