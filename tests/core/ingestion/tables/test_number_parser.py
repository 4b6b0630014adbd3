"""Parsing of numbers as people and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.ingestion.tables.number_parser import parse_numbers


@pytest.mark.parametrize(
    ("text", "decimal_mark", "expected"),
    [
        ("1.234,50", "comma", 1234.5),
        ("1,234.50", "point", 1234.5),
        ("1 234,5", "comma", 1234.5),
        ("1'234.5", "point", 1234.5),
        ("$1,200", "point", 1200),
        ("(300)", "point", -300),
        ("300-", "point", -300),
        ("12%", "point", 0.12),
        ("-€5,5", "comma", -5.5),
        ("12,34,567", "point", 1234567),
        ("1.5E3", "point", 1500),
        ("1\xa0234\xa0567 €", "comma", 1234567),
        ("TRUE", "point", 1),
    ],
)
def test_parse_numbers_with_supported_format_returns_value(text, decimal_mark, expected):
    np.testing.assert_equal(parse_numbers(pa.array([text]), decimal_mark)[0], expected)


@pytest.mark.parametrize(
    ("text", "decimal_mark"),
    [("1,5", "point"), ("1.2.3", "comma"), ("inf", "point"), ("about 5", "point"), ("1e999", "point")],
)
def test_parse_numbers_with_invalid_text_returns_nan(text, decimal_mark):
    assert np.isnan(parse_numbers(pa.array([text]), decimal_mark)[0])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from(["point", "comma"]))
def test_parse_numbers_with_formatted_amounts_round_trips(amounts_in_cents, decimal_mark):
    amounts = [cents / 100 for cents in amounts_in_cents]
    translation = str.maketrans(".,", ",.") if decimal_mark == "comma" else {}
    texts = [f"{amount:,.2f}".translate(translation) for amount in amounts]
    assert parse_numbers(pa.array(texts), decimal_mark).tolist() == amounts
