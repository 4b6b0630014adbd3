"""The series and the dates that a planning decision covers, and their descriptions."""

from functools import lru_cache
from typing import Literal

import numpy as np

from core.timeseries.dates import SECOND

# The (column, label) pairs that a series must all match. An empty scope matches every series.
type Scope = tuple[tuple[str, str], ...]
OPEN_END_DATE = "9999-01-01"
_SECONDS_PER_DAY = 86_400


def parse_timestamp(text: str) -> np.datetime64:
    return np.datetime64(text, "s")


def format_scope(scope: Scope) -> str:
    return " · ".join(format_label(column, value) for column, value in scope) or "all series"


def format_label(column: str, value: str) -> str:
    """Return text such as "Store 12". A ``value`` such as SKU_01 already names its column."""
    return value if value.lower().startswith(column.lower()) else f"{column} {value or '(blank)'}"


@lru_cache(1024)
def format_date_range(start: str, stop: str) -> str:
    """Format the range with an inclusive end. Times are shown unless both bounds are at midnight."""
    start_time = parse_timestamp(start)
    stop_time = parse_timestamp(stop)
    has_time_of_day = (np.array([start_time, stop_time]).astype(np.int64) % _SECONDS_PER_DAY).any()
    unit: Literal["m", "D"] = "m" if has_time_of_day else "D"
    start_text = np.datetime_as_string(start_time, unit).replace("T", " ")
    end_text = np.datetime_as_string(stop_time - SECOND, unit).replace("T", " ")
    if stop_time == parse_timestamp(OPEN_END_DATE):
        return f"from {start_text}"
    return start_text if start_text == end_text else f"{start_text} to {end_text}"
