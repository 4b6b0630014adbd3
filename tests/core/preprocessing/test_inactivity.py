import numpy as np
import pytest

from core.preprocessing.inactivity import detect_discontinued_series, detect_stock_outs
from core.timeseries.calendar import Period
from tests.helpers import make_panel


def build_summer_sales(week_count):
    return np.where(np.arange(week_count) % 52 < 22, 50.0, 0)


def test_detect_discontinued_series_with_off_season_ignores_it():
    discontinued_sales = np.where(np.arange(104) < 74, 50, 0)
    values = np.vstack([build_summer_sales(104), discontinued_sales, np.full(104, 9)])
    assert detect_discontinued_series(values, Period.WEEK).tolist() == [False, True, False]


def test_detect_discontinued_series_after_six_empty_months_finds_only_the_steady_seller():
    steady_sales = np.r_[np.full(8, 300), np.zeros(6)]
    occasional_sales = np.r_[[1, 0, 2, 1, 0, 1, 0, 1], np.zeros(6)]
    values = np.vstack([steady_sales, occasional_sales])
    assert detect_discontinued_series(values, Period.MONTH).tolist() == [True, False]


def test_detect_stock_outs_with_off_season_ignores_it():
    values = np.vstack([build_summer_sales(120), np.full(120, 9)])
    assert not detect_stock_outs(make_panel(values, 0, Period.WEEK)).any()


def test_detect_stock_outs_masks_exceptional_runs_and_not_habitual_ones():
    values = np.full((3, 300), 4.0)
    values[1:, 5::9] = 0
    for start in (20, 80, 140, 200):
        values[[0, 2], start : start + 15] = 0
    values[1, 241:256] = 0
    values = np.vstack([values, np.ones(300)])
    assert detect_stock_outs(make_panel(values, 0)).sum(axis=1).tolist() == [60, 15, 0, 0]


@pytest.mark.parametrize(
    ("name", "out_value", "expected_count"), [("in_stock", 0, 5), ("stockout", 1, 5), ("rain", 1, 0)]
)
def test_detect_stock_outs_with_availability_flag_masks_partial_sales(name, out_value, expected_count):
    is_out = np.arange(60) >= 55
    flags = np.where(is_out, out_value, 1 - out_value)
    cell_mask = detect_stock_outs(
        make_panel(np.where(is_out, 60, 300), 0, Period.WEEK, covariates={name: [flags]})
    )
    assert cell_mask.sum() == cell_mask[0, 55:].sum() == expected_count
