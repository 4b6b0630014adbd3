from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

from core.common.progress import Progress
from core.ensembles.auto import Auto
from core.ensembles.bounded_fit import bound_forecast
from core.evaluation.forecast_cache import ForecastCache
from core.features.covariates import EffectType
from core.models.base import Objective
from core.models.baseline.naive import Naive
from core.models.forecast import compute_forecast
from core.postprocessing import reconciliation
from core.preprocessing.corrections import DEFAULT_CORRECTIONS
from core.timeseries.calendar import Period
from tests.helpers import make_panel

DAYS = pd.date_range("2021-01-04", "2024-04-15")
WEEKS = pd.date_range("2020-01-06", "2024-04-29", freq="W-MON")
DAYS_BEFORE_EASTER = np.array([(easter(week.year) - week.date()).days for week in WEEKS])
EID_DATES = pd.to_datetime(["2020-05-24", "2021-05-13", "2022-05-03", "2023-04-22", "2024-04-10"])
RAMADAN_DAYS = [day for eid in EID_DATES for day in pd.date_range(end=eid, periods=31)[:-1]]
RAMADAN_SHARES = np.array([pd.date_range(week, periods=7).isin(RAMADAN_DAYS).mean() for week in WEEKS])
MONTH_END_WEEKS = WEEKS.month != (WEEKS + pd.Timedelta(days=7)).month
MONTHS = pd.date_range("2020-01-01", periods=60, freq="MS")
NEW_YEAR_MONTHS = ["2020-01", "2021-02", "2022-02", "2023-01", "2024-02"]
PROMOTIONS = np.isin(np.arange(60), [3, 8, 17, 22, 30, 37, 45, 50, 55]) * 1.0
PRICES = np.resize(np.repeat([10.0, 8, 12, 9, 11], 3), 60)


def bound_naive_forecast(means, horizon, period, start="2021-01-01", covariates=None, noise=0.04):
    """Return the naive forecast, which has no trend, calendar or covariate, before and after it is bounded."""
    values = means * np.random.default_rng(0).normal(1, noise, len(means))
    covariates = {name: covariate[None] for name, covariate in (covariates or {}).items()}
    panel = make_panel(values[:-horizon], horizon, period, start, covariates)
    naive = compute_forecast(Naive(), panel, Objective.SQUARED, Progress())
    return naive, bound_forecast(naive, panel, DEFAULT_CORRECTIONS, Progress())


@pytest.mark.parametrize(
    ("pattern", "horizon", "period", "start", "covariates"),
    [
        pytest.param(1.025 ** np.arange(60), 12, Period.MONTH, "2021-01-01", {}, id="trend"),
        pytest.param(
            0.95 ** np.maximum(np.arange(60) - 26, 0), 3, Period.MONTH, "2021-01-01", {}, id="decline"
        ),
        pytest.param(1 + RAMADAN_SHARES, 10, Period.WEEK, "2020-01-06", {}, id="ramadan"),
        pytest.param(1 + 4 * MONTH_END_WEEKS[:90], 10, Period.WEEK, "2020-01-06", {}, id="weekly month end"),
        pytest.param(1 + PROMOTIONS, 12, Period.MONTH, "2021-01-01", {"promo": PROMOTIONS}, id="promotion"),
        pytest.param((PRICES / 10) ** -2, 12, Period.MONTH, "2021-01-01", {"price": PRICES}, id="price"),
        pytest.param(np.where(DAYS_BEFORE_EASTER == 6, 4, 1), 10, Period.WEEK, "2020-01-06", {}, id="easter"),
        pytest.param(
            np.where(MONTHS.strftime("%Y-%m").isin(NEW_YEAR_MONTHS), 2.5, 1),
            12,
            Period.MONTH,
            "2020-01-01",
            {},
            id="lunar new year",
        ),
        pytest.param(
            np.where(DAYS.isin(pd.date_range(DAYS[0], DAYS[-1], freq="BME")), 3, 1),
            28,
            Period.DAY,
            "2021-01-04",
            {},
            id="month end",
        ),
    ],
)
def test_bound_forecast_with_clear_pattern_restores_it(pattern, horizon, period, start, covariates):
    expected = 200.0 * pattern[-horizon:]
    naive, bounded = bound_naive_forecast(200.0 * pattern, horizon, period, start, covariates)
    assert abs(naive.values[0] / expected - 1).max() > 0.14
    np.testing.assert_allclose(bounded.values[0], expected, rtol=0.14)


def test_bound_forecast_with_noisy_series_changes_nothing():
    naive, bounded = bound_naive_forecast(200 + 8.0 * np.arange(60), 12, Period.MONTH, noise=0.5)
    np.testing.assert_array_equal(bounded.values, naive.values)


def test_bound_forecast_with_value_inside_the_range_keeps_it():
    values = np.random.default_rng(0).normal(200, 8, 48)
    panel = make_panel(values, 12, Period.MONTH)
    naive = compute_forecast(Naive(), panel, Objective.SQUARED, Progress())
    blend = replace(naive, values=np.full((1, 12), 200, np.float32))
    np.testing.assert_allclose(
        bound_forecast(blend, panel, DEFAULT_CORRECTIONS, Progress()).values, 200, rtol=1e-3
    )


def test_compute_effects_of_bounded_promotion_attributes_half_of_it_to_the_promotion():
    _, bounded = bound_naive_forecast(
        200 * (1 + PROMOTIONS), 12, Period.MONTH, covariates={"promo": PROMOTIONS}
    )
    promotion_effect = bounded.compute_effects(0, 2)[EffectType.PROMOTION]
    assert promotion_effect == pytest.approx(bounded.values[0, 2] / 2, rel=0.1)


def test_predict_with_a_price_that_never_varied_keeps_the_bounded_trend():
    values = 200 * 1.025 ** np.arange(48) * np.random.default_rng(0).normal(1, 0.04, 48)
    panel = make_panel(values, 12, Period.MONTH, covariates={"price": np.full((1, 60), 10)})
    naive = compute_forecast(Naive(), panel, Objective.SQUARED, Progress())
    bounded = bound_forecast(naive, panel, DEFAULT_CORRECTIONS, Progress())
    raised_prices = np.where(np.arange(60) < 48, 10, 12)[None]
    scenario = make_panel(values, 12, Period.MONTH, covariates={"price": raised_prices})
    assert bounded.values[0, -1] > 1.1 * naive.values[0, -1]
    np.testing.assert_allclose(
        bounded.predict_with_covariates(scenario, Progress()), bounded.values, rtol=1e-6
    )


def test_auto_reconciliation_does_not_share_a_total_out_beyond_a_steady_series_bounds(monkeypatch):
    values = np.random.default_rng(0).normal(200, 4, (20, 48))
    forecast_cache = ForecastCache(make_panel(values, 12, Period.MONTH), None)
    monkeypatch.setattr(reconciliation, "reconcile_values", lambda _, forecast, *__: 1.5 * forecast.values)

    def compute_peak(option):
        return reconciliation.compute_reconciled_forecast(
            forecast_cache, Auto(effort="quick"), option, forecast_cache.future_window, (), Progress()
        ).values.max()

    assert compute_peak("auto") < 215
    assert compute_peak("top_down") > 290


def test_bound_forecast_with_noisy_declines_removes_most_of_the_bias():
    means = 400 - 5.5 * np.arange(60)
    values = means[:48] * np.random.default_rng(0).gamma(1 / 0.3**2, 0.3**2, (40, 48))
    panel = make_panel(values, 12, Period.MONTH)
    naive = compute_forecast(Naive(), panel, Objective.SQUARED, Progress())
    blend = replace(naive, values=np.full((40, 12), 150, np.float32))
    bounded = bound_forecast(blend, panel, DEFAULT_CORRECTIONS, Progress())
    assert bounded.values.mean() - means[48:].mean() < 0.6 * (150 - means[48:].mean())


def test_bound_forecast_after_a_second_december_peak_returns_to_the_ordinary_level():
    days = pd.date_range("2023-11-27", "2025-01-28")
    means = np.where(days.month == 12, 300.0, 100)
    naive, bounded = bound_naive_forecast(means, 28, Period.DAY, "2023-11-27", noise=0.15)
    assert naive.values.mean() > 200
    assert bounded.values.mean() == pytest.approx(100, rel=0.15)
