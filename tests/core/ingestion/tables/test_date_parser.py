"""Parsing of dates as people and spreadsheets write them."""

import numpy as np
import pytest

from core.ingestion.tables.date_parser import parse_dates


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-31", "2024-01-31"),
        ("31.01.24", "2024-01-31"),
        ("31 Jan 2024", "2024-01-31"),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("Jan-24", "2024-01-01"),
        ("März 2024", "2024-03-01"),
        ("2024-01", "2024-01-01"),
        ("202401", "2024-01-01"),
        ("20240131", "2024-01-31"),
        ("2024-Q2", "2024-04-01"),
        ("2020-W53", "2020-12-28"),
        ("45322", "2024-01-31"),
        ("2024", "2024-01-01"),
        ("2024-01-31T23:30:00-05:00", "2024-01-31T23:30"),
        ("31/1/2024 1:05 PM", "2024-01-31T13:05"),
    ],
)
def test_parse_dates_with_supported_format_returns_date(text, expected):
    dates = parse_dates([text], "dmy", allow_bare_numbers=True)
    np.testing.assert_equal(dates[0], np.datetime64(expected, "s"))


@pytest.mark.parametrize("text", ["2021-W53", "30/02/2024", "d_12"])
def test_parse_dates_with_invalid_text_returns_nat(text):
    dates = parse_dates([text], "dmy", allow_bare_numbers=True)
    np.testing.assert_equal(dates[0], np.datetime64("NaT", "s"))
