import pandas as pd
import pytest

from core.common.progress import Progress
from core.models.baseline.moving_average import MovingAverage
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import run_pipeline
from core.timeseries.calendar import Period
from core.timeseries.hierarchy import Selection
from desktop_app.pages.forecast.chart_data import query_chart_data
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    load_directory,
    run_reconciled_daily_forecast,
    write_csv_files,
)


@pytest.fixture
def full_year_result(tmp_path):
    """The history is 2023, and each day's sales equal its zero-based index in the year."""
    sales = build_cartesian_product(date=generate_iso_dates("2023-01-01", 365)).assign(units=range(365))
    dataset = load_directory(write_csv_files(tmp_path, sales=sales), horizon=60)
    return run_pipeline(ForecastConfig(model_specs=build_model_specs(MovingAverage())), dataset, Progress())


def test_query_chart_data_with_partly_elapsed_month_includes_its_actuals(tmp_path):
    result = run_reconciled_daily_forecast(tmp_path)

    curve = query_chart_data(result, None, Selection(None, 0), Period.MONTH, ()).forecast

    assert pd.DatetimeIndex(curve.dates).month.tolist() == [7, 8]
    expected_july_total = result.history.values[0, -18:].sum() + result.forecast.values[0, :13].sum()
    assert curve.values[0] == pytest.approx(expected_july_total)


def test_query_chart_data_by_month_aligns_last_year_by_calendar_month(full_year_result):
    chart_data = query_chart_data(full_year_result, None, Selection(), Period.MONTH, ())
    assert chart_data.last_year.values.tolist() == [sum(range(31)), sum(range(31, 59))]


def test_query_chart_data_by_day_aligns_last_year_by_weekday(full_year_result):
    chart_data = query_chart_data(full_year_result, None, Selection(None, 0), None, ())
    # Monday 1 January 2024 corresponds to Monday 2 January 2023.
    assert chart_data.last_year.values[0] == 1
