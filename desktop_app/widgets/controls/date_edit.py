"""A date field whose values are ``np.datetime64``."""

import numpy as np
from PySide6.QtCore import QDate, Qt
from PySide6.QtWidgets import QDateEdit

from desktop_app.widgets import formats


class DateEdit(QDateEdit):
    def __init__(self, name: str) -> None:
        super().__init__(QDate.currentDate())
        self.setCalendarPopup(True)
        self.setDisplayFormat(formats.get_date_pattern())
        self.setAccessibleName(name)

    @property
    def selected_date(self) -> np.datetime64:
        return np.datetime64(self.date().toString(Qt.DateFormat.ISODate))

    def set_date(self, date: np.datetime64) -> None:
        self.setDate(_convert_to_qdate(date))

    def set_allowed_range(
        self, first_date: np.datetime64, last_date: np.datetime64, default_date: np.datetime64
    ) -> None:
        """Set the inclusive date range. The selected date is reset to ``default_date`` only if the range changes."""
        min_date = _convert_to_qdate(first_date)
        max_date = _convert_to_qdate(last_date)
        if (min_date, max_date) != (self.minimumDate(), self.maximumDate()):
            self.setDateRange(min_date, max_date)
            self.setDate(_convert_to_qdate(default_date))


def _convert_to_qdate(date: np.datetime64) -> QDate:
    return QDate.fromString(str(date)[:10], Qt.DateFormat.ISODate)
