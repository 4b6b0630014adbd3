"""Sheets whose years, measures and summary rows are laid out for a reader and not for a program."""

import calendar

import numpy as np
import pytest

from core.common.notices import AmbiguousInputError
from tests.helpers import load_directory, write_csv_files

MONTH_NAMES = list(calendar.month_abbr)[1:]
APRIL_TO_MARCH = [*MONTH_NAMES[3:], *MONTH_NAMES[:3]]
HEADERS_2024 = [f"{name}-24" for name in MONTH_NAMES]
SALES = np.random.default_rng(0).integers(100, 900, (3, 24))
ITEMS = ["Tea", "Jam", "Oil"]


def format_rows(*rows):
    width = max(map(len, rows))
    return "".join(",".join(map(str, [*row, *[""] * (width - len(row))])) + "\n" for row in rows)


def list_item_rows(start, stop):
    return [[item, *values[start:stop]] for item, values in zip(ITEMS, SALES, strict=True)]


def load_rows(directory, *rows):
    return load_directory(write_csv_files(directory, sales=format_rows(*rows)))


def assert_holds_item_sales(dataset, first_month, month_count):
    assert str(dataset.first_date)[:7] == first_month
    assert dict(zip(dataset.panel.keys["Item"], dataset.panel.values.tolist(), strict=True)) == dict(
        zip(ITEMS, SALES[:, :month_count].tolist(), strict=True)
    )


@pytest.mark.parametrize(
    "labels", [("2023/24", "2024/25"), ("2023-2024", "2024-2025"), ("FY2024", "FY2025"), ("2023", "2024")]
)
def test_load_with_a_row_per_april_year_continues_past_december(tmp_path, labels):
    rows = [labels[0], *SALES[0, :12]], [labels[1], *SALES[0, 12:]]
    dataset = load_rows(tmp_path, ["Year", *APRIL_TO_MARCH], *rows)
    assert str(dataset.first_date)[:7] == "2023-04"
    assert dataset.panel.values.tolist() == SALES[:1].tolist()


def test_load_with_a_file_per_split_year_dates_its_months(tmp_path):
    files = {
        "2023-24": format_rows(["Item", *APRIL_TO_MARCH], *list_item_rows(0, 12)),
        "2024-25": format_rows(["Item", *APRIL_TO_MARCH], *list_item_rows(12, 24)),
    }
    assert_holds_item_sales(load_directory(write_csv_files(tmp_path, **files)), "2023-04", 24)


@pytest.mark.parametrize("heading", ["{}", "Sales {}"])
def test_load_with_a_block_per_year_joins_the_blocks(tmp_path, heading):
    header = ["Item", *MONTH_NAMES]
    first_block = [heading.format(2023)], header, *list_item_rows(0, 12)
    second_block = [heading.format(2024)], header, *list_item_rows(12, 24)
    assert_holds_item_sales(load_rows(tmp_path, *first_block, [], *second_block), "2023-01", 24)


def test_load_with_two_measures_under_each_month_forecasts_the_quantity(tmp_path):
    upper_row = ["Item", *(cell for header in HEADERS_2024 for cell in (header, ""))]
    rows = ([item, *np.outer(values, [1, 2.5]).ravel()] for item, *values in list_item_rows(0, 12))
    dataset = load_rows(tmp_path, upper_row, ["", *["Qty", "Value"] * 12], *rows)
    assert_holds_item_sales(dataset, "2024-01", 12)


def test_load_with_summary_rows_under_the_total_leaves_them_out(tmp_path):
    totals = SALES[:, :12].sum(axis=0)
    summary_rows = ["Total", *totals], ["Average", *totals / 4], ["Target", *[2000] * 12]
    dataset = load_rows(tmp_path, ["Item", *HEADERS_2024], *list_item_rows(0, 12), *summary_rows)
    assert_holds_item_sales(dataset, "2024-01", 12)


def test_load_with_a_total_that_omits_the_last_item_asks(tmp_path):
    with pytest.raises(AmbiguousInputError, match="not the sum"):
        load_rows(
            tmp_path, ["Item", *HEADERS_2024], *list_item_rows(0, 12), ["Total", *SALES[:2, :12].sum(0)]
        )


def test_load_with_zeros_to_the_end_of_a_year_grid_ends_the_history_before_them(tmp_path):
    rows = [2023, *SALES[0, :12]], [2024, *SALES[0, 12:20], 0, 0, 0, 0]
    assert load_rows(tmp_path, ["Year", *MONTH_NAMES], *rows).panel.values.tolist() == SALES[:1, :20].tolist()
