"""The vectorised smoothing models, compared with statsmodels, which fits one series at a time."""

import numpy as np
import pytest
from statsmodels.tsa.forecasting.theta import ThetaModel
from statsmodels.tsa.holtwinters import ExponentialSmoothing

from core.models.statistical.ets import Ets
from core.models.statistical.holt_winters import HoltWinters
from core.models.statistical.ses import SimpleSmoothing
from core.models.statistical.smoothing import SmoothingSpec, estimate_initial_state
from core.models.statistical.theta import Theta
from core.timeseries.calendar import Period
from tests.helpers import make_panel, predict

pytestmark = pytest.mark.filterwarnings("ignore")


def generate_monthly_values():
    """Return 3 series × 60 months, with a linear trend, a multiplicative season and noise."""
    month_indices = np.arange(60)
    trend = 100 + month_indices
    seasonal_factors = 1 + 0.3 * np.sin(month_indices * np.pi / 6)
    noise = np.random.default_rng(0).normal(0, 4, (3, 60))
    return (trend * seasonal_factors + noise).astype(np.float32)


HORIZON = 11
MONTHLY_VALUES = generate_monthly_values()
MONTHLY_PANEL = make_panel(MONTHLY_VALUES, HORIZON, Period.MONTH)


def compute_reference_forecast(series_index, spec, **fit_options):
    """Return the statsmodels forecast, starting from the state that ``estimate_initial_state`` returns."""
    initial_state = estimate_initial_state(MONTHLY_VALUES, spec)
    model_options = {"initial_level": initial_state.level[series_index]}
    if spec.trend != "none":
        model_options |= {
            "initial_trend": initial_state.slope[series_index],
            "trend": "add",
            "damped_trend": spec.trend == "damped",
        }
    if spec.season_length > 1:
        model_options |= {
            "initial_seasonal": initial_state.seasonal_indices[series_index],
            "seasonal": "mul" if spec.is_multiplicative else "add",
            "seasonal_periods": 12,
        }
    values = MONTHLY_VALUES[series_index].astype(float)
    reference_model = ExponentialSmoothing(values, initialization_method="known", **model_options)
    return reference_model.fit(**fit_options).forecast(HORIZON)


@pytest.mark.parametrize("seasonality", ["additive", "multiplicative", "none"])
@pytest.mark.parametrize("trend", ["damped", "additive", "none"])
def test_holt_winters_with_fixed_parameters_matches_statsmodels(seasonality, trend):
    model = HoltWinters(seasonality=seasonality, trend=trend, alpha=0.3, beta=0.1, gamma=0.2, phi=0.9)
    spec = SmoothingSpec(
        trend=trend,
        season_length=1 if seasonality == "none" else 12,
        is_multiplicative=seasonality == "multiplicative",
    )
    parameters = {
        "smoothing_level": 0.3,
        "smoothing_trend": 0.1,
        "smoothing_seasonal": 0.2,
        "damping_trend": 0.9,
    }
    expected = [
        compute_reference_forecast(series_index, spec, optimized=False, **parameters)
        for series_index in range(3)
    ]
    np.testing.assert_allclose(predict(model, MONTHLY_PANEL), expected, rtol=1e-4)


def test_simple_smoothing_with_fixed_alpha_matches_statsmodels():
    expected = compute_reference_forecast(0, SmoothingSpec(), smoothing_level=0.25, optimized=False)
    np.testing.assert_allclose(predict(SimpleSmoothing(alpha=0.25), MONTHLY_PANEL)[0], expected, rtol=1e-5)


def test_simple_smoothing_with_estimated_alpha_matches_statsmodels():
    expected = compute_reference_forecast(0, SmoothingSpec())
    np.testing.assert_allclose(predict(SimpleSmoothing(), MONTHLY_PANEL)[0], expected, rtol=0.01)


def test_theta_with_reference_alpha_matches_statsmodels():
    reference_fit = ThetaModel(MONTHLY_VALUES[0].astype(float), period=12).fit()
    forecast = predict(Theta(alpha=float(reference_fit.params["alpha"])), MONTHLY_PANEL)[0]
    np.testing.assert_allclose(forecast, reference_fit.forecast(HORIZON), rtol=1e-4)


@pytest.mark.parametrize("model", [HoltWinters(), Theta(), Ets()], ids=lambda model: model.name)
def test_smoothing_model_with_leading_missing_values_matches_truncated_history(model):
    padded_values = np.where(np.arange(60) < 17, np.nan, MONTHLY_VALUES)
    forecast = predict(model, make_panel(padded_values, 5, Period.MONTH))
    expected = predict(model, make_panel(MONTHLY_VALUES[:, 17:], 5, Period.MONTH))
    np.testing.assert_allclose(forecast, expected, rtol=1e-3)
