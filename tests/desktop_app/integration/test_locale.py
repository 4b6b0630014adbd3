import numpy as np
import pytest
from PySide6.QtCore import QLocale

from core.common import formatting
from core.common.notices import format_count
from core.timeseries.calendar import Period
from desktop_app.widgets import formats


@pytest.mark.parametrize(
    ("locale_name", "expected_texts"),
    [
        ("de_DE", ["1.234.568", "+1,5%", "1,25k", "4 März 2024", "1.200 rows"]),
        ("en_US", ["1,234,568", "+1.5%", "1.25k", "Mar 4, 2024", "1,200 rows"]),
    ],
)
def test_number_and_date_formats_follow_the_locale(locale_name, expected_texts, monkeypatch):
    locale = QLocale(locale_name)

    class StubLocale:
        FormatType = QLocale.FormatType

        def __new__(cls):
            return locale

    monkeypatch.setattr(formatting, "_separator_table", {})
    monkeypatch.setattr(formats, "QLocale", StubLocale)
    formatting.set_number_separators(locale.groupSeparator(), locale.decimalPoint())

    actual_texts = [
        formatting.format_number(1234567.8),
        formatting.format_percent(1.5, signed=True),
        formatting.format_compact_number(1250),
        formats.format_date(np.datetime64("2024-03-04"), Period.WEEK),
        format_count(1200, "row"),
    ]

    assert actual_texts == expected_texts
