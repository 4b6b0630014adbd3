import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

from core.preprocessing.outliers import detect_incomplete_period, detect_outliers, detect_shutdowns
from core.timeseries.calendar import Period
from core.timeseries.panel import Event
from tests.helpers import make_panel


def generate_flat_sales(*shape):
    return np.random.default_rng(0).normal(100, 3, shape)


def test_detect_outliers_with_recurring_or_promoted_peak_ignores_it():
    values = generate_flat_sales(3, 104)
    values[[0, 1, 1, 2], [10, 20, 72, 33]] = 400
    promotions = np.zeros((3, 104))
    promotions[2, 33] = 1
    panel = make_panel(values, 0, Period.WEEK, covariates={"promo": promotions})
    assert np.argwhere(detect_outliers(panel)).tolist() == [[0, 10]]


def test_detect_outliers_with_hourly_peak_on_holiday_ignores_it():
    values = generate_flat_sales(24 * 9)
    values[24 * 4 + 12] = 400
    holiday = Event("Fair", np.array(["2022-01-07"], "datetime64[D]"))
    assert detect_outliers(make_panel(values, 0, Period.HOUR, events=())).sum() == 1
    assert detect_outliers(make_panel(values, 0, Period.HOUR, events=(holiday,))).sum() == 0


@pytest.mark.parametrize("period_index", [20, 35])
def test_detect_outliers_with_one_huge_order_masks_only_that_month(period_index):
    values = generate_flat_sales(36)
    values[period_index] *= 20
    assert np.flatnonzero(detect_outliers(make_panel(values, 0, Period.MONTH))).tolist() == [period_index]


def test_detect_outliers_with_peak_shared_by_related_series_ignores_it():
    values = generate_flat_sales(6, 36)
    values[:, 20] *= 4
    assert not detect_outliers(make_panel(values, 0, Period.MONTH)).any()


def test_detect_outliers_with_easter_peaks_and_no_country_ignores_them():
    weeks = pd.date_range("2021-01-04", periods=209, freq="W-MON")
    is_easter_week = [(easter(week.year) - week.date()).days == 6 for week in weeks]
    values = generate_flat_sales(209) * np.where(is_easter_week, 4, 1)
    assert not detect_outliers(make_panel(values, 0, Period.WEEK, "2021-01-04")).any()


@pytest.mark.parametrize("factor", [0.2, 4])
@pytest.mark.parametrize("start", [18, 33, 34])
def test_detectors_with_lasting_level_shift_mask_nothing(start, factor):
    values = generate_flat_sales(36)
    values[start:] *= factor
    panel = make_panel(values, 0, Period.MONTH)
    assert not (detect_outliers(panel) | detect_shutdowns(panel)).any()


def test_detect_shutdowns_masks_a_single_dip_and_not_a_yearly_one():
    values = generate_flat_sales(2, 48)
    values[0, 38:42] *= 0.2
    values[1, np.isin(np.arange(48) % 12, [2, 3, 4, 5])] *= 0.2
    cells = np.argwhere(detect_shutdowns(make_panel(values, 0, Period.MONTH)))
    assert cells.tolist() == [[0, 38], [0, 39], [0, 40], [0, 41]]


@pytest.mark.parametrize(("low_months", "expected_count"), [([35], 5), ([11, 23, 35], 0)])
def test_detect_incomplete_period_masks_a_shared_drop_unless_it_is_yearly(low_months, expected_count):
    values = generate_flat_sales(5, 36)
    values[:, low_months] *= 0.6
    cell_mask = detect_incomplete_period(make_panel(values, 0, Period.MONTH))
    assert cell_mask.sum() == cell_mask[:, -1].sum() == expected_count


def test_detect_shutdowns_with_ordinary_sales_between_moving_peaks_masks_nothing():
    values = generate_flat_sales(104)
    values[[7, 8, 9, 36, 37, 38, 62, 63, 64, 90, 91, 92]] *= 5
    assert not detect_shutdowns(make_panel(values, 0, Period.WEEK)).any()


@pytest.mark.parametrize(("factor", "expected_count"), [(4, 0), (20, 1)])
def test_detect_outliers_in_a_month_seen_once_masks_only_an_extreme_peak(factor, expected_count):
    values = generate_flat_sales(14)
    values[8] *= factor
    assert detect_outliers(make_panel(values, 0, Period.MONTH)).sum() == expected_count


def test_detect_shutdowns_with_a_dip_in_every_ramadan_masks_nothing():
    weeks = pd.date_range("2021-01-04", periods=208, freq="W-MON")
    values = generate_flat_sales(208)
    for eid in pd.to_datetime(["2021-05-13", "2022-05-03", "2023-04-22", "2024-04-10"]):
        values[(weeks > eid - pd.Timedelta(days=35)) & (weeks <= eid - pd.Timedelta(days=7))] *= 0.25
    assert not detect_shutdowns(make_panel(values, 0, Period.WEEK, "2021-01-04")).any()


def test_detect_outliers_with_a_record_order_in_noisy_sales_masks_it():
    values = 200 * np.random.default_rng(0).gamma(1 / 0.3**2, 0.3**2, (1, 48))
    values[0, 44] = 1100
    assert np.flatnonzero(detect_outliers(make_panel(values, 0, Period.MONTH))).tolist() == [44]


def test_detect_outliers_with_a_peak_in_each_month_end_week_ignores_it():
    weeks = pd.date_range("2022-01-03", periods=79, freq="7D")
    values = np.where(np.diff(weeks.month) != 0, 2000, 100) * np.random.default_rng(0).normal(1, 0.04, 78)
    assert not detect_outliers(make_panel(values, 13, Period.WEEK)).any()
