"""Dates the labels of numbered weeks and fiscal periods. Their numbering is inferred from the whole column."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

# A column of bare numbers such as 202401 holds weeks if this many of its numbers cannot be months.
MIN_WEEKS_BEYOND_MONTHS = 3
FOUR_WEEK_PERIOD_COUNT = 13

_YEAR = r"(?P<year>(?:19|20)\d\d|(?<=fy)\d\d|(?<=fy )\d\d)"
_NUMBER = r"(?P<number>\d\d?)"
_SEPARATOR = r"[-/._, ]*"

# (year, number within the year), by label.
type NumberedPeriods = dict[str, tuple[int, int]]


def _compile_patterns(marker: str) -> list[re.Pattern[str]]:
    return [
        re.compile(rf"(?:fy ?)?{_YEAR}{_SEPARATOR}(?:{marker}){_SEPARATOR}{_NUMBER}(?:-(?P<weekday>[1-7]))?"),
        re.compile(rf"(?:{marker}){_SEPARATOR}{_NUMBER}[-/._, ]+(?:fy ?|')?(?P<year>(?:19|20)?\d\d)"),
    ]


_WEEK_PATTERNS = _compile_patterns("w|wk|week|kw|cw|woche|sem|semana|semaine")
# The last form is SAP's, as in 003.2024.
_FISCAL_PATTERNS = [
    *_compile_patterns("p|per|period|periode"),
    re.compile(r"0(?P<number>\d\d)[./](?P<year>(?:19|20)\d\d)"),
]
_BARE_PATTERNS = [
    re.compile(r"(?P<year>(?:19|20)\d\d)(?:[-/ ]|(?=\d\d$))(?P<number>\d\d?)"),
    re.compile(r"(?P<number>\d\d?)[-/.](?P<year>(?:19|20)\d\d)"),
]


def parse_period_labels(texts: Sequence[str]) -> dict[str, datetime]:
    """Return the first day of each of the lower-case ``texts`` that is a week or a fiscal period."""
    weeks = _match_labels(texts, _WEEK_PATTERNS)
    bare_labels = _match_labels(texts, _BARE_PATTERNS)
    # 2023/24 is a fiscal year, so it is no evidence of weeks.
    late_numbers = {
        number for year, number in bare_labels.values() if number > 12 and number != (year + 1) % 100
    }
    if (
        len(late_numbers) >= MIN_WEEKS_BEYOND_MONTHS
        and len(late_numbers - set(range(54))) < MIN_WEEKS_BEYOND_MONTHS
    ):
        weeks |= bare_labels
    dates = _convert_weeks(weeks) | _convert_fiscal_periods(find_fiscal_periods(texts))
    for text in weeks.keys() & dates.keys():
        if (match := _WEEK_PATTERNS[0].fullmatch(text)) and match["weekday"]:
            dates[text] += timedelta(int(match["weekday"]) - 1)
    return dates


def find_fiscal_periods(texts: Sequence[str]) -> NumberedPeriods:
    """Return the year and number of each of the lower-case ``texts`` that is like "fy24 p03"."""
    periods = _match_labels(texts, _FISCAL_PATTERNS)
    return {text: period for text, period in periods.items() if 1 <= period[1] <= FOUR_WEEK_PERIOD_COUNT}


def count_periods_per_year(periods: NumberedPeriods) -> int:
    return max([12, *(number for _, number in periods.values())])


def _match_labels(texts: Sequence[str], patterns: list[re.Pattern[str]]) -> NumberedPeriods:
    matches = ((text, pattern.fullmatch(text)) for text in texts for pattern in patterns)
    return {
        text: (int(match["year"].rjust(3, "0").rjust(4, "2")), int(match["number"]))
        for text, match in matches
        if match
    }


def _convert_weeks(weeks: NumberedPeriods) -> dict[str, datetime]:
    """Weeks are ISO weeks, unless a year that ISO gives 52 has a week 53 between its week 52 and a week 1."""
    known_weeks = set(weeks.values())
    dates = {}
    for text, (year, week) in weeks.items():
        with suppress(ValueError):
            dates[text] = datetime.fromisocalendar(year, week, 1)
    ended_years = {year for year, week in known_weeks if week == 52 and (year + 1, 1) in known_weeks}
    long_years = {year for year in ended_years if (year, 53) in known_weeks}
    extra_years = {year for year in long_years if datetime(year, 12, 28).isocalendar().week == 52}
    if not extra_years:
        return dates
    for text, (year, week) in weeks.items():
        if not (text in dates or (year in extra_years and week == 53)):
            continue
        if long_years == ended_years:
            # As in Excel's WEEKNUM, 1 January starts week 1, so weeks 53 and 1 are the two parts of one week.
            new_year = datetime(year, 1, 1)
            dates[text] = max(new_year, new_year + timedelta(7 * (week - 1) - new_year.weekday()))
        else:
            # The extra week is a whole one. The latest year keeps its ISO dates, and earlier ones move back.
            shift = sum(extra_year >= year for extra_year in extra_years)
            dates[text] = datetime.fromisocalendar(year, 1, 1) + timedelta(weeks=week - 1 - shift)
    return dates


def _convert_fiscal_periods(periods: NumberedPeriods) -> dict[str, datetime]:
    """Twelve periods are dated as the months of their year. Thirteen are four weeks each, up to the latest year."""
    if count_periods_per_year(periods) == 12:
        return {text: datetime(year, number, 1) for text, (year, number) in periods.items()}
    last_year, _ = max(periods.values())
    year_start = datetime.fromisocalendar(last_year, 1, 1)
    return {
        text: year_start + timedelta(weeks=4 * (FOUR_WEEK_PERIOD_COUNT * (year - last_year) + number - 1))
        for text, (year, number) in periods.items()
    }
