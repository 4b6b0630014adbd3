"""Reads labels such as "2024" and "FY2023/24", and gives each month under one its calendar year."""

import re

from core.ingestion.tables.calendar_names import parse_month_names

_YEAR_PATTERN = re.compile(
    r"(?P<prefix>\D*)(?P<year>(?:19|20)\d\d)(?: ?[-/–] ?(?P<next_year>(?:20)?\d\d))?\D*"
)


def match_year_label(text: str) -> re.Match[str] | None:
    """Match a ``text`` whose only digits are a year, or two consecutive years."""
    match = _YEAR_PATTERN.fullmatch(text.strip())
    if match and match["next_year"] and int(match["next_year"]) % 100 != (int(match["year"]) + 1) % 100:
        return None
    return match


def compute_calendar_years(label: re.Match[str], headers: list[str]) -> list[int]:
    """Return the year of each month or quarter in ``headers``, which advances when the months pass December.

    Where it does, "FY2024" names the year of the last month, and any other ``label`` that of the first.
    """
    months = [month or 1 for month in parse_month_names(headers)]
    # Months in another order, such as the alphabet's, do not run past December.
    is_consecutive = all((month - months[0]) % 12 == index for index, month in enumerate(months))
    offsets = [int(is_consecutive and month < months[0]) for month in months]
    is_end_year = label["prefix"].strip().lower().endswith("fy") and not label["next_year"]
    return [int(label["year"]) + offset - is_end_year * offsets[-1] for offset in offsets]
