"""ARIMA by conditional sum of squares, compared with the state-space model of statsmodels."""

import numpy as np
import pytest
from statsmodels.tsa.statespace.sarimax import SARIMAX

from core.models.regression.arma import (
    Arma,
    ArmaOrders,
    build_differencing_polynomial,
    build_lag_polynomial,
    fit_arma,
    invert_differencing,
)
from tests.helpers import generate_weekly_pattern

pytestmark = pytest.mark.filterwarnings("ignore")


def test_arma_forecast_with_fixed_parameters_and_differencing_matches_sarimax():
    values = generate_weekly_pattern(1, 400)[0]
    reference_model = SARIMAX(values, order=(1, 1, 1), seasonal_order=(1, 1, 1, 7))
    expected = reference_model.filter([0.5, -0.4, 0.2, -0.6, 1]).forecast(14)
    arma = Arma(
        ar=np.convolve([1, -0.5], build_lag_polynomial([0.2], lag=7)),
        ma=np.convolve([1, -0.4], build_lag_polynomial([0.6], lag=7)),
    )
    polynomial = build_differencing_polynomial(d=1, seasonal_d=1, season_length=7)
    future_differences = arma.compute_forecast(np.convolve(values, polynomial, "valid"), horizon=14)
    forecast = invert_differencing(values, future_differences, polynomial)
    np.testing.assert_allclose(forecast, expected, rtol=1e-5)


def test_fit_arma_with_simulated_process_matches_maximum_likelihood_estimates():
    noise = np.random.default_rng(4).normal(size=600)
    # With the polynomials swapped, the residual filter simulates (1 - 0.7 B) y = (1 + 0.4 B) ε.
    values = Arma(ar=np.array([1, 0.4]), ma=np.array([1, -0.7])).compute_residuals(noise)
    arma, _ = fit_arma(values, ArmaOrders(p=1, q=1, seasonal_p=0, seasonal_q=0), season_length=1)
    expected = SARIMAX(values, order=(1, 0, 1)).fit(disp=False).params[:2]
    np.testing.assert_allclose([-arma.ar[1], arma.ma[1]], expected, atol=0.02)
