"""Formats dates and durations for display, in the user's locale."""

from datetime import datetime

import numpy as np
from PySide6.QtCore import QDate, QLocale

from core.timeseries.calendar import Period


def get_date_pattern() -> str:
    """Return a Qt date pattern in the locale's field order.

    Unless the year comes first, the month is shown by name, so that it cannot be mistaken for the day.
    """
    leading_field = QLocale().dateFormat(QLocale.FormatType.ShortFormat)[:1]
    return {"M": "MMM d, yyyy", "y": "yyyy-MM-dd"}.get(leading_field, "d MMM yyyy")


def format_date(value: np.datetime64 | str, period: Period = Period.WEEK) -> str:
    """Format ``value`` with the fields that suit ``period``. The default gives the day, month and year."""
    timestamp: datetime = np.datetime64(value).astype("datetime64[s]").item()
    date_pattern = get_date_pattern()
    patterns_by_period = {
        Period.HOUR: f"ddd {date_pattern}",
        Period.DAY: f"ddd {date_pattern}",
        Period.MONTH: "MMM yyyy",
        Period.YEAR: "yyyy",
    }
    date = QDate(timestamp.year, timestamp.month, timestamp.day)
    text = QLocale().toString(date, patterns_by_period.get(period, date_pattern))
    if period is Period.HOUR:
        text += f" {timestamp:%H:%M}"
    return text


def format_duration(seconds: float) -> str:
    """Format ``seconds`` with coarse rounding, because the value is only an estimate."""
    if seconds < 3:
        return "a moment"
    if seconds < 90:
        return f"about {max(5, 5 * round(seconds / 5))} seconds"
    if seconds < 5400:
        return f"about {round(seconds / 60)} minutes"
    return f"about {round(seconds / 3600)} hours"
