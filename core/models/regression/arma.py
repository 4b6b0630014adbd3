"""Seasonal ARIMA estimation by conditional sum of squares.

A linear filter takes microseconds, whereas a Kalman filter with a season length of 52 takes seconds.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from core.common.arrays import Floats

# Keeps roots off the unit circle, where the conditional sum of squares is unreliable.
MAX_PARTIAL_AUTOCORRELATION = 0.97


class ArmaOrders(NamedTuple):
    p: int
    q: int
    seasonal_p: int
    seasonal_q: int


@dataclass(frozen=True, eq=False)
class Arma:
    """The process ar(B) y = ma(B) ε. Both arrays hold coefficients of the lag operator B, starting with 1."""

    ar: Floats
    ma: Floats

    def compute_residuals(self, values: Floats) -> Floats:
        """Return ε for ``values``, whose first axis is time."""
        from scipy.signal import lfilter

        return lfilter(self.ar, self.ma, values, axis=0)

    def compute_forecast(self, values: Floats, horizon: int) -> Floats:
        """Return the ``horizon`` periods that follow ``values``, with future residuals of zero."""
        from scipy.signal import lfilter

        residuals = np.append(self.compute_residuals(values), np.zeros(horizon))
        return lfilter(self.ma, self.ar, residuals)[len(values) :]


def build_lag_polynomial(coefficients: Floats, lag: int = 1) -> Floats:
    """Return 1 - c₁ B^lag - c₂ B^(2 lag) - … for the ``coefficients`` c."""
    polynomial = np.zeros(len(coefficients) * lag + 1)
    polynomial[0] = 1
    polynomial[lag::lag] = -np.asarray(coefficients)
    return polynomial


def build_differencing_polynomial(d: int, seasonal_d: int, season_length: int) -> Floats:
    """Return (1 - B)^d (1 - B^season_length)^seasonal_d."""
    polynomial = np.ones(1)
    for lag, order in ((1, d), (season_length, seasonal_d)):
        for _ in range(order):
            polynomial = np.convolve(polynomial, build_lag_polynomial(np.ones(1), lag))
    return polynomial


def invert_differencing(values: Floats, future_differences: Floats, polynomial: Floats) -> Floats:
    """Return the continuation of ``values`` whose differences by ``polynomial`` are ``future_differences``."""
    from scipy.signal import lfilter

    differences = np.append(lfilter(polynomial, [1], values), future_differences)
    return lfilter([1], polynomial, differences)[len(values) :]


def fit_arma(values: Floats, orders: ArmaOrders, season_length: int) -> tuple[Arma, float]:
    """Fit a process of ``orders`` to ``values``, whose mean is zero. Return the process and its AICc."""
    from scipy.optimize import leastsq

    boundaries = np.cumsum([0, *orders])

    def build_arma(parameters: Floats) -> Arma:
        ar, ma, seasonal_ar, seasonal_ma = (
            _compute_stationary_coefficients(parameters[start:end]) for start, end in pairwise(boundaries)
        )
        return Arma(
            ar=np.convolve(build_lag_polynomial(ar), build_lag_polynomial(seasonal_ar, season_length)),
            ma=np.convolve(build_lag_polynomial(ma), build_lag_polynomial(seasonal_ma, season_length)),
        )

    parameters = np.full(boundaries[-1], 0.1) * np.repeat([1, -1, 1, -1], orders)
    if len(parameters):
        parameters = leastsq(
            lambda trial_parameters: build_arma(trial_parameters).compute_residuals(values),
            parameters,
            ftol=1e-4,
            xtol=1e-3,
            maxfev=25 * (len(parameters) + 1),
            full_output=True,
        )[0]
    arma = build_arma(parameters)

    # AICc = n log(σ²) + 2kn / (n - k - 1), where k includes the residual variance.
    observation_count = len(values)
    parameter_count = len(parameters) + 1
    log_variance = float(np.log(np.mean(arma.compute_residuals(values) ** 2) + 1e-20))
    penalty = 2 * parameter_count * observation_count / max(observation_count - parameter_count - 1, 1e-9)
    return arma, observation_count * log_variance + penalty


def _compute_stationary_coefficients(parameters: Floats) -> Floats:
    """Map unconstrained ``parameters`` to the coefficients of a stationary polynomial.

    tanh maps each parameter to a partial autocorrelation, which the Durbin-Levinson recursion converts.
    """
    coefficients: list[float] = []
    for parameter in parameters:
        partial_autocorrelation = MAX_PARTIAL_AUTOCORRELATION * math.tanh(parameter)
        coefficients = [
            coefficient - partial_autocorrelation * reversed_coefficient
            for coefficient, reversed_coefficient in zip(coefficients, coefficients[::-1], strict=True)
        ]
        coefficients.append(partial_autocorrelation)
    return np.array(coefficients)
