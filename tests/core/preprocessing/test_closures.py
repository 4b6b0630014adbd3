import numpy as np
import pandas as pd
import pytest

from core.common.progress import Progress
from core.models.base import Objective
from core.models.baseline.moving_average import MovingAverage
from core.models.forecast import compute_forecast
from core.preprocessing.closures import detect_closures
from core.timeseries.calendar import Period
from tests.helpers import make_panel


def test_compute_forecast_with_closure_flag_zeroes_closed_periods_and_preserves_level():
    open_mask = np.random.default_rng(1).random((5, 74)) > 0.3
    values = np.random.default_rng(2).uniform(99, 101, (5, 74)) * open_mask
    panel = make_panel(values[:, :60], 14, covariates={"flag": open_mask})
    forecast = compute_forecast(MovingAverage(), panel, Objective.SQUARED, Progress()).values
    np.testing.assert_allclose(forecast, 100 * open_mask[:, 60:], atol=1)


def test_detect_closures_with_coincidental_zeros_in_intermittent_series_finds_none():
    flag = np.arange(74) % 4 == 0
    panel = make_panel(np.arange(60) % 20 == 1, 14, covariates={"flag": [flag]})
    assert not detect_closures(panel).any()


@pytest.mark.parametrize("closed_value", [0, np.nan])
def test_detect_closures_with_one_shop_closed_on_sundays_closes_only_that_shop(closed_value):
    values = np.full((4, 140), 50.0)
    values[2, 6::7] = closed_value
    assert np.argwhere(detect_closures(make_panel(values, 14))[:, 140:]).tolist() == [[2, 6], [2, 13]]


@pytest.mark.parametrize("closed_value", [0, np.nan])
def test_detect_closures_with_no_sales_on_every_25_december_closes_the_next_one(closed_value):
    dates = pd.date_range("2021-06-01", "2024-12-20")
    values = np.where(dates.strftime("%m-%d") == "12-25", closed_value, 50.0)
    is_closed = detect_closures(make_panel(values, 14, start="2021-06-01"))
    assert np.flatnonzero(is_closed[0, len(dates) :]).tolist() == [4]


def test_detect_closures_with_summer_item_closes_its_other_months():
    values = np.tile([0, 0, 0, 0, 30, 90, 0, 0, 0, 0, 0, 0], 4)
    is_closed = detect_closures(make_panel(values, 12, Period.MONTH, "2021-01-01"))
    assert np.flatnonzero(~is_closed[0, 48:]).tolist() == [4, 5]


@pytest.mark.parametrize(("period", "history_length"), [(Period.DAY, 800), (Period.MONTH, 48)])
def test_detect_closures_with_random_zeros_closes_nothing(period, history_length):
    values = np.random.default_rng(0).poisson(np.linspace(0.1, 3, 200)[:, None], (200, history_length))
    assert not detect_closures(make_panel(values, 12, period)).any()


@pytest.mark.parametrize(("closed_week_count", "expected_steps"), [(2, []), (6, [0, 7]), (30, [0, 7])])
def test_detect_closures_with_newly_closed_mondays_closes_the_next_ones(closed_week_count, expected_steps):
    values = np.full((2, 420), 50.0)
    values[0, -7 * closed_week_count :: 7] = 0
    assert np.flatnonzero(detect_closures(make_panel(values, 14))[:, 420:]).tolist() == expected_steps


def test_detect_closures_with_newly_opened_sundays_closes_only_the_earlier_ones():
    values = np.full((2, 423), 50.0)
    values[0, 6:280:7] = 0
    assert np.flatnonzero(detect_closures(make_panel(values, 14))).tolist() == list(range(6, 280, 7))


@pytest.mark.parametrize("period", [Period.DAY, Period.WEEK])
def test_detect_closures_finds_off_season_of_regular_series_but_not_one_gap_or_rare_sales(period):
    year_length = period.periods_per_year
    panel = make_panel(np.full((3, 3 * year_length), 200), year_length, period)
    months = panel.dates.astype("datetime64[M]").astype(int) % 12 + 1
    is_winter = np.isin(months, [2, 3])
    panel.values[0, is_winter[: 3 * year_length]] = 0
    panel.values[1, :year_length][is_winter[:year_length]] = 0
    panel.values[2] *= np.random.default_rng(0).random(3 * year_length) < 0.1
    is_closed = detect_closures(panel)[:, -year_length:]
    assert is_closed[0, is_winter[-year_length:]].mean() > 0.75
    assert not is_closed[0, ~np.isin(months[-year_length:], [1, 2, 3, 4])].any()
    assert not is_closed[1:].any()


def test_detect_closures_finds_off_season_around_a_season_that_has_lengthened():
    months = np.arange(48) % 12 + 1
    is_selling = np.where(np.arange(48) < 36, np.isin(months, range(5, 9)), np.isin(months, range(3, 11)))
    panel = make_panel(600 * is_selling, 12, Period.MONTH, "2022-01-01")
    assert (np.flatnonzero(detect_closures(panel)[0, -12:]) + 1).tolist() == [1, 2, 11, 12]
