"""Tests difficult inputs through the whole pipeline, from the CSV file to the forecast."""

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.ensembles.auto import Auto
from core.models.statistical.holt_winters import HoltWinters
from core.models.trees.lightgbm import LightGBM
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import run_pipeline
from core.reporting.summaries import collect_result_notices
from core.reporting.tables import build_forecast_table
from core.timeseries.calendar import Period
from tests.helpers import (
    build_baseline_plan,
    build_cartesian_product,
    generate_iso_dates,
    get_counts_by_cause,
    get_covariate,
    load_directory,
    run_seasonal_naive,
    write_csv_files,
)

WEEK_DATES = generate_iso_dates("2022-01-03", 120, "7D")


def load_sales(directory, sales, **import_options):
    return load_directory(write_csv_files(directory, sales=sales), **import_options)


def forecast_sales(directory, sales, model=None, **import_options):
    config = ForecastConfig(model_specs=build_model_specs(model or Auto("quick")))
    return run_pipeline(config, load_sales(directory, sales, **import_options), Progress())


def build_result_table(result):
    return build_forecast_table(build_baseline_plan(result))


def build_weekly_sales(**units_by_item):
    """Return a long table in which every series ends in the last week of ``WEEK_DATES``."""
    return pd.concat(
        pd.DataFrame({"item": item, "date": WEEK_DATES[-len(units) :], "units": units})
        for item, units in units_by_item.items()
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def mixed_series_result(tmp_path_factory):
    rng = np.random.default_rng(0)
    sales = build_weekly_sales(
        **{f"regular {index}": rng.poisson(100, 120) for index in range(20)},
        constant=[7] * 120,
        zero=[0] * 120,
        single_sale=[0] * 90 + [4] + [0] * 29,
        two_periods=[10, 14],
        late_launch=[0] * 100 + list(rng.poisson(100, 20)),
        discontinued=list(rng.poisson(100, 80)) + [0] * 40,
        profit=rng.normal(-50, 40, 120).round(),
        returns=[-2, *rng.poisson(3, 119)],
    )
    return forecast_sales(tmp_path_factory.mktemp("mixed"), sales)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("series_name", "min_mean", "max_mean"),
    [
        ("constant", 7, 7),
        ("zero", 0, 0),
        ("single_sale", 0.001, 0.5),
        ("two_periods", 12, 12),
        ("late_launch", 80, 120),
        ("discontinued", 0, 0),
        ("profit", -80, -20),
        ("returns", 2, 4),
        ("regular 0", 90, 110),
    ],
)
def test_auto_with_mixed_series_forecasts_each_expected_level(
    mixed_series_result, series_name, min_mean, max_mean
):
    series_index = mixed_series_result.history.series_names.index(series_name)
    assert min_mean <= mixed_series_result.forecast.values[series_index].mean() <= max_mean


@pytest.mark.slow
def test_auto_with_mixed_series_reports_short_and_discontinued_series(mixed_series_result):
    messages_by_cause = {
        notice.cause: notice.message for notice in collect_result_notices(mixed_series_result)
    }
    assert "two_periods" in messages_by_cause["too_short"]
    assert "discontinued" in messages_by_cause["dead"]


@pytest.mark.slow
def test_month_start_and_month_end_dates_give_equal_forecasts_with_matching_dates(tmp_path, rng):
    units = rng.poisson(100, 48)

    def forecast_months(frequency):
        sales = pd.DataFrame({"month": generate_iso_dates("2020-01-01", 48, frequency), "units": units})
        return build_result_table(forecast_sales(tmp_path, sales))

    month_start_table = forecast_months("MS")
    month_end_table = forecast_months("ME")
    np.testing.assert_array_equal(month_start_table.forecast, month_end_table.forecast)
    assert month_start_table.date[1] == "2024-02-01"
    assert month_end_table.date[1] == "2024-02-29"


def test_quarter_start_dates_with_missing_quarters_give_quarter_start_forecast_dates(tmp_path):
    dates = np.delete(generate_iso_dates("2020-01-01", 16, "QS"), [3, 4, 9])
    dataset = load_sales(tmp_path, pd.DataFrame({"date": dates, "units": range(50, 63)}))
    table = build_result_table(run_seasonal_naive(dataset))
    assert table.date.tolist() == generate_iso_dates("2024-01-01", 4, "QS")


def test_iso_week_53_in_year_with_52_weeks_raises_input_error_with_row(tmp_path):
    sales_csv = "week,units\n" + "".join(f"2020-W{week},{week}\n" for week in range(44, 54)) + "2021-W01,5\n"
    assert load_sales(tmp_path, sales_csv).panel.values[0, -2:].tolist() == [53, 5]
    with pytest.raises(InputError, match="row 13: “2021-W53”"):
        load_sales(tmp_path, sales_csv + "2021-W53,5\n")


@pytest.mark.slow
@pytest.mark.parametrize("start_date", ["2024-03-18", "2024-10-14"])
def test_hourly_forecast_across_daylight_saving_change_peaks_at_local_noon(tmp_path, rng, start_date):
    timestamps = pd.date_range(start_date, periods=24 * 21, freq="h", tz="Europe/Berlin")
    units = np.where(timestamps.hour == 12, 100, 10) + rng.random(len(timestamps))
    sales = pd.DataFrame({"time": timestamps.astype(str), "units": units})
    table = build_result_table(forecast_sales(tmp_path, sales))
    assert set(table.date[table.forecast > 50].str[11:]) == {"12:00:00"}


@pytest.mark.parametrize("open_day_count", [5, 6])
def test_forecast_for_closed_weekdays_has_zero_upper_bound(tmp_path, rng, open_day_count):
    dates = [date for date in pd.date_range("2024-01-01", periods=70) if date.weekday() < open_day_count]
    sales = pd.DataFrame({"date": dates, "units": rng.poisson(100, len(dates))})
    table = build_result_table(forecast_sales(tmp_path, sales))
    is_closed = pd.to_datetime(table.date).dt.day_of_week >= open_day_count
    assert not table.upper_95[is_closed].any()
    assert table.forecast[~is_closed].between(85, 115).all()


def test_multiplicative_holt_winters_with_erratic_demand_stays_bounded(tmp_path, rng):
    units_by_item = {
        f"i{index}": np.where(rng.random(120) < 0.2, rng.integers(1, 500, 120), 0.01) for index in range(30)
    }
    model = HoltWinters(seasonality="multiplicative")
    values = forecast_sales(tmp_path, build_weekly_sales(**units_by_item), model).forecast.values
    assert values.min() >= 0
    assert values.max() <= 5000


def test_auto_with_short_history_reports_notice_and_forecasts_the_mean(tmp_path, rng):
    sales = pd.DataFrame({"month": generate_iso_dates("2023-01-01", 10, "MS"), "units": rng.poisson(100, 10)})
    result = forecast_sales(tmp_path, sales)
    assert "short_history" in get_counts_by_cause(collect_result_notices(result))
    assert result.forecast.values.mean() == pytest.approx(100, rel=0.2)


def test_result_notices_name_country_without_holiday_calendar(tmp_path, rng):
    sales = build_cartesian_product(date=WEEK_DATES, country=["UAE", "Atlantis"])
    write_csv_files(tmp_path, sales=sales.assign(units=rng.poisson(100, len(sales))))
    result = run_seasonal_naive(load_directory(tmp_path))
    notices = {notice.cause: notice for notice in collect_result_notices(result)}
    assert notices["no_holiday_calendar"].locations == ("Atlantis",)


def test_lag_features_with_different_start_dates_do_not_leak_between_series(tmp_path, rng):
    series_means = [10, 10**4] * 5
    units_by_item = {
        f"i{index}": mean * rng.uniform(0.9, 1.1, 120 - 11 * index) for index, mean in enumerate(series_means)
    }
    result = forecast_sales(tmp_path, build_weekly_sales(**units_by_item), LightGBM(lags=(1, 2, 52)))
    np.testing.assert_allclose(result.forecast.values.mean(axis=1), series_means, rtol=0.15)


def test_numeric_looking_ids_are_exported_as_the_original_text(tmp_path):
    ids = ["007", "7", "NA", "1234567890123456789", "1234567890123456788"]
    sales = build_cartesian_product(sku=ids, date=generate_iso_dates("2024-01-01", 10)).assign(
        units=range(50)
    )
    table = build_result_table(run_seasonal_naive(load_sales(tmp_path, sales)))
    assert sorted(set(table.sku)) == sorted(ids)


@pytest.mark.slow
def test_covariate_without_future_values_does_not_change_the_forecast(tmp_path, rng):
    sales = build_weekly_sales(a=rng.poisson(100, 120), b=rng.poisson(50, 120))
    reference_result = forecast_sales(tmp_path, sales)
    covariate_result = forecast_sales(tmp_path, sales.assign(footfall=3 * sales.units))
    assert not get_covariate(covariate_result.history, "footfall").is_known_future
    np.testing.assert_array_equal(covariate_result.forecast.values, reference_result.forecast.values)


def test_incomplete_last_month_does_not_lower_the_monthly_forecast(tmp_path, rng):
    sales = pd.DataFrame({"date": generate_iso_dates("2022-01-01", 735), "units": rng.poisson(100, 735)})
    result = forecast_sales(tmp_path, sales, period=Period.MONTH)
    assert result.forecast.values.min() > 2600
