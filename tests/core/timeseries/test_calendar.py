import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.timeseries.calendar import Period
from tests.helpers import (
    generate_iso_dates,
    get_counts_by_cause,
    load_directory,
    run_seasonal_naive,
    write_csv_files,
)


def build_sales_table(dates):
    """Return one series whose sales cycle through 10, 11, 12, 13 and 14."""
    return pd.DataFrame({"date": dates, "sales": np.arange(len(dates)) % 5 + 10})


@pytest.mark.parametrize(
    ("frequency", "expected_period"),
    [
        ("D", "day"),
        ("W-MON", "week"),
        ("W-FRI", "week"),
        ("2W-SUN", "fortnight"),
        ("4W-SAT", "four-weeks"),
        ("MS", "month"),
        ("ME", "month"),
        ("QS", "quarter"),
        ("QE", "quarter"),
        ("QS-FEB", "quarter"),
        ("YS", "year"),
        ("YE-JUN", "year"),
        ("h", "hour"),
    ],
)
def test_calendar_with_missing_periods_continues_history_dates_into_future(
    tmp_path, frequency, expected_period
):
    dates = pd.date_range("2020-06-01", periods=48, freq=frequency)
    write_csv_files(tmp_path, sales=build_sales_table(dates[:40].delete([7, 20])))
    dataset = load_directory(tmp_path, horizon=8)
    assert dataset.import_config.period == expected_period
    np.testing.assert_array_equal(dataset.panel.dates, dates.to_numpy("datetime64[s]"))


@pytest.mark.parametrize(
    ("first_date", "expected_week"), [("2024-01-01", "2024-01-15"), ("2024-01-05", "2024-01-19")]
)
def test_build_event_mask_with_weekly_periods_marks_week_containing_holiday(
    tmp_path, first_date, expected_week
):
    sales = build_sales_table(generate_iso_dates(first_date, 20, "7D"))
    write_csv_files(tmp_path, sales=sales, holidays="date,name\n2024-01-17,Fair\n")
    panel = load_directory(tmp_path).panel
    event_dates = panel.dates[panel.build_event_mask(panel.events[0])]
    assert panel.calendar.format_iso(event_dates).tolist() == [expected_week]


def test_load_dataset_by_month_excludes_incomplete_months(tmp_path):
    write_csv_files(tmp_path, sales=build_sales_table(generate_iso_dates("2024-01-10", 120)).assign(sales=2))
    dataset = load_directory(tmp_path, period=Period.MONTH)
    assert dataset.panel.values.tolist() == [[58, 62, 60]]
    assert dataset.control_total == 240
    assert "unfinished_period" in get_counts_by_cause(dataset.notices)


def test_load_dataset_by_week_keeps_week_ending_on_last_trading_day(tmp_path):
    write_csv_files(tmp_path, sales=build_sales_table(generate_iso_dates("2024-01-01", 30, "B")))
    dataset = load_directory(tmp_path, period=Period.WEEK)
    assert dataset.panel.values.tolist() == [[60] * 6]


def test_load_dataset_with_period_shorter_than_date_spacing_raises_input_error(tmp_path):
    write_csv_files(tmp_path, sales=build_sales_table(generate_iso_dates("2024-01-01", 9, "7D")))
    with pytest.raises(InputError, match="a week apart"):
        load_directory(tmp_path, period=Period.DAY)


def test_forecast_with_business_day_history_is_zero_on_weekends(tmp_path):
    write_csv_files(tmp_path, sales=build_sales_table(generate_iso_dates("2024-01-01", 40, "B")))
    result = run_seasonal_naive(load_directory(tmp_path, horizon=7), season=1)
    assert result.forecast.values.tolist() == [[0, 0, 14, 14, 14, 14, 14]]


def test_load_dataset_with_order_lines_sums_by_day_and_fills_absent_days_with_zero(tmp_path):
    rng = np.random.default_rng(0)
    dates = np.delete(generate_iso_dates("2024-01-01", 30), 9)
    rows = pd.DataFrame({"date": rng.choice(dates, 400), "order": rng.integers(0, 9999, 400), "qty": 2})
    values = load_directory(write_csv_files(tmp_path, orders=rows)).panel.values
    assert values.shape == (1, 30)
    assert values.sum() == 800
    assert values[0, 9] == 0


def test_load_dataset_with_absent_period_in_regular_sales_marks_it_missing(tmp_path):
    rows = build_sales_table(generate_iso_dates("2020-01-01", 40, "MS")).drop(index=12)
    values = load_directory(write_csv_files(tmp_path, sales=rows)).panel.values
    assert np.isnan(values[0, 12])


def test_load_dataset_with_order_lines_without_quantity_counts_rows(tmp_path):
    dates = np.repeat(generate_iso_dates("2024-01-01", 20), 6)
    rows = pd.DataFrame({"date": dates, "Receipt": np.arange(120) // 2, "item": "Bun"})
    values = load_directory(write_csv_files(tmp_path, till=rows)).panel.values
    assert values.tolist() == [[6] * 20]
