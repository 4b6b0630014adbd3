"""Tests the grouping, aggregation and filtering of order lines."""

import numpy as np
import pandas as pd
import pytest

from core.ingestion.config import AbsentPolicy
from core.timeseries.calendar import Period
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    get_counts_by_cause,
    load_directory,
    write_csv_files,
)


@pytest.fixture
def order_lines():
    rng = np.random.default_rng(0)
    row_count = 6000
    minute_offsets = np.sort(rng.integers(0, 728 * 1440, row_count))
    return pd.DataFrame(
        {
            "Invoice": np.arange(row_count) + 500,
            "When": pd.Timestamp("2023-01-02") + pd.to_timedelta(minute_offsets, "min"),
            "SKU": rng.integers(0, 2000, row_count).astype(str),
            "Category": rng.choice(list("abcd"), row_count),
            "Status": rng.choice(["Shipped", "Cancelled"], row_count, p=[0.9, 0.1]),
            "Quantity": rng.integers(1, 9, row_count),
        }
    )


@pytest.fixture
def orders_directory(tmp_path, order_lines):
    return write_csv_files(tmp_path, orders=order_lines)


def test_load_dataset_with_order_lines_infers_dense_grouping(orders_directory):
    dataset = load_directory(orders_directory)
    assert dataset.import_config.by == ("Category",)
    assert dataset.import_config.period == Period.WEEK
    assert dataset.import_config.absent == AbsentPolicy.ZERO
    assert [grouping.by for grouping in dataset.suggested_groupings] == [(), ("Category",)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("period_name", "pandas_frequency", "week_start"),
    [
        ("hour", "h", 0),
        ("day", "D", 0),
        ("week", "W-SUN", 0),
        ("week", "W-SAT", 6),
        ("month", "M", 0),
        ("quarter", "Q", 0),
        ("year", "Y", 0),
    ],
)
def test_load_dataset_with_order_lines_matches_pandas_period_sums(
    order_lines, orders_directory, period_name, pandas_frequency, week_start
):
    panel = load_directory(
        orders_directory, by=(), period=Period(period_name), week_start=week_start, unfinished="keep"
    ).panel
    order_lines = order_lines[order_lines.Status == "Shipped"]
    period_starts = order_lines.When.dt.to_period(pandas_frequency).dt.start_time
    period_sums = order_lines.groupby(period_starts).Quantity.sum()
    expected_values = period_sums.reindex(panel.dates[: panel.history_length], fill_value=0)
    np.testing.assert_array_equal(panel.values[0], expected_values)
    assert panel.values.sum() == order_lines.Quantity.sum()


@pytest.mark.parametrize(
    "import_options", [{"filters": {"status": ("shipped",)}}, {"excluded": {"Status": ("Cancelled",)}}]
)
def test_load_dataset_with_non_key_filter_excludes_rows_and_preserves_control_total(
    order_lines, orders_directory, import_options
):
    dataset = load_directory(orders_directory, **import_options)
    cancelled_lines = order_lines[order_lines.Status == "Cancelled"]
    exclusion = dataset.control_totals.exclusions[0]
    assert dataset.control_total == order_lines.Quantity.sum()
    assert exclusion.row_count == len(cancelled_lines)
    assert exclusion.total == cancelled_lines.Quantity.sum()
    assert dataset.panel.values.sum() == order_lines.Quantity.sum() - cancelled_lines.Quantity.sum()


def test_load_dataset_with_filter_preserves_history_length(orders_directory):
    full_panel = load_directory(orders_directory, by=(), period=Period.WEEK, filters={}).panel
    filtered_panel = load_directory(
        orders_directory, by=(), period=Period.WEEK, filters={"SKU": ("7",)}
    ).panel
    assert filtered_panel.history_length == full_panel.history_length
    assert 0 < filtered_panel.values.sum() < 60


def test_load_dataset_with_incomplete_last_day_drops_it(tmp_path):
    days = generate_iso_dates("2024-01-01", 30)
    rows = build_cartesian_product(day=days, time=["09:10", "12:20", "17:30"])[:-2]
    write_csv_files(tmp_path, a=pd.DataFrame({"Time": rows.day + " " + rows.time, "Units": 2}))
    dataset = load_directory(tmp_path)
    assert dataset.panel.values.tolist() == [[6] * 29]
    assert "unfinished_period" in get_counts_by_cause(dataset.notices)
