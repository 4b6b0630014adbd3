"""A pinned model forecasts only its series, and only it is fitted."""

import numpy as np
import pandas as pd
import pytest

from core.common.progress import Progress
from core.models.baseline.moving_average import MovingAverage
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.statistical.theta import Theta
from core.pipeline.runner import apply_pins
from core.pipeline.series_settings import ModelPin
from core.reporting.summaries import collect_result_notices
from tests.helpers import build_plan_from_directory, generate_iso_dates, generate_shop_sales, write_csv_files

PIN = ModelPin((("shop", "North"),), MovingAverage(window=3))


@pytest.fixture
def result(tmp_path):
    return build_plan_from_directory(
        write_csv_files(tmp_path, sales=generate_shop_sales()), window_count=1
    ).result


def raise_error(*_):
    raise ValueError("No fit")


def test_pin_changes_only_its_series_and_removing_it_restores_them(result, monkeypatch):
    monkeypatch.setattr(SeasonalNaive, "fit", raise_error)
    pinned = apply_pins(result, (PIN,), Progress())
    values = dict(zip(result.history.series_names, pinned.forecast.values[:, 0].tolist(), strict=True))
    assert values == {"North · Tea": 111, "North · Jam": 311, "South · Tea": 201, "South · Jam": 601}
    np.testing.assert_array_equal(apply_pins(pinned, (), Progress()).forecast.values, result.forecast.values)


def test_failing_pin_keeps_the_forecast_and_is_reported(result, monkeypatch):
    monkeypatch.setattr(MovingAverage, "fit", raise_error)
    pinned = apply_pins(result, (PIN,), Progress())
    np.testing.assert_array_equal(pinned.forecast.values, result.forecast.values)
    assert "No fit" in next(
        notice.message for notice in collect_result_notices(pinned) if notice.cause == "failed_pin"
    )


def test_pinned_theta_keeps_a_smooth_season_of_three_years(tmp_path):
    season = 300 + 60 * np.sin(np.arange(48) * np.pi / 6)
    sales = pd.DataFrame({"month": generate_iso_dates("2023-01-01", 36, "MS"), "units": season[:36]})
    result = build_plan_from_directory(write_csv_files(tmp_path, sales=sales)).result
    np.testing.assert_allclose(
        apply_pins(result, (ModelPin((), Theta()),), Progress()).forecast.values[0], season[36:], rtol=0.02
    )
