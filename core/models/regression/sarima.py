"""Seasonal ARIMA with covariates, fitted to each series."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from joblib import cpu_count

from core.common.arrays import Floats
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.covariates import CovariateOptions
from core.features.design_matrix import DesignMatrix
from core.models.base import FittedModel, Model, ModelFamily, Objective
from core.models.regression.arma import (
    Arma,
    ArmaOrders,
    build_differencing_polynomial,
    fit_arma,
    invert_differencing,
)
from core.models.regression.per_series import SeriesFit, fit_per_series
from core.models.seasonality import SeasonLengthMixin, is_seasonal
from core.models.statistical.smoothing import MAX_SMOOTHING_PERIODS
from core.models.transform import TargetTransform
from core.timeseries.panel import Panel

OptionalOrder = int | None
AUTO_SEARCH_HELP = "Auto searches for it."
# The 5% critical value of the KPSS test.
KPSS_CRITICAL_VALUE = 0.463
MIN_SEASONAL_CORRELATION = 0.3


@dataclass(frozen=True)
class Sarima(SeasonLengthMixin, CovariateOptions, Model):
    name = "sarima"
    title = "SARIMA"
    summary = "Seasonal ARIMA for each series, with its orders set or searched for, and with drivers."
    family = ModelFamily.STATISTICAL

    p: Annotated[
        OptionalOrder,
        Param(
            "AR order (p)", f"Past values used. {AUTO_SEARCH_HELP}", minimum=0, maximum=8, search_space=(0, 2)
        ),
    ] = None
    d: Annotated[
        OptionalOrder,
        Param(
            "Differences (d)", "Auto tests for a drifting level.", minimum=0, maximum=2, search_space=(0, 1)
        ),
    ] = None
    q: Annotated[
        OptionalOrder,
        Param(
            "MA order (q)", f"Past errors used. {AUTO_SEARCH_HELP}", minimum=0, maximum=8, search_space=(0, 2)
        ),
    ] = None
    seasonal_p: Annotated[
        OptionalOrder, Param("Seasonal AR order (P)", AUTO_SEARCH_HELP, minimum=0, maximum=2)
    ] = None
    seasonal_d: Annotated[
        OptionalOrder,
        Param("Seasonal differences (D)", "Auto is 1 where the season is strong.", minimum=0, maximum=1),
    ] = None
    seasonal_q: Annotated[
        OptionalOrder, Param("Seasonal MA order (Q)", AUTO_SEARCH_HELP, minimum=0, maximum=2)
    ] = None
    max_order: Annotated[
        int, Param("Largest order searched", "For p and q; seasonal orders go up to 1.", minimum=0, maximum=5)
    ] = 2

    def estimate_seconds(self, panel: Panel) -> float:
        searches_orders = None in (self.p, self.q, self.seasonal_p, self.seasonal_q)
        seconds_per_series = 0.025 if searches_orders else 0.005
        length_factor = 1 + min(panel.history_length, MAX_SMOOTHING_PERIODS) / 1000
        return 2.5 + panel.series_count * seconds_per_series * length_factor / cpu_count()

    def build_design(self, panel: Panel) -> DesignMatrix:
        return DesignMatrix(panel, self, [])

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        transform = TargetTransform.build_from_data("auto", objective, panel.values)
        return fit_per_series(
            series_fitter=partial(self.fit_series, self.get_season_length(panel)),
            design_factory=self.build_design,
            panel=panel,
            transform=transform,
            progress=progress,
        )

    def fit_series(self, season_length: int, values: Floats, design_matrix: Floats) -> SeriesFit:
        """Regress ``values`` on ``design_matrix``, which also covers the horizon, with ARIMA errors."""
        history_length = len(values)
        horizon = len(design_matrix) - history_length
        max_periods = max(MAX_SMOOTHING_PERIODS, 4 * season_length)
        start_index = max(int(np.isnan(values).argmin()), history_length - max_periods)
        values = _fill_missing_values(values, season_length)[start_index:]
        regressors = design_matrix[start_index:history_length]

        d, seasonal_d = self._select_differencing_orders(values, season_length)
        polynomial = build_differencing_polynomial(d, seasonal_d, season_length)
        differenced_values = np.convolve(values, polynomial, "valid")
        differenced_columns = np.array([np.convolve(column, polynomial, "valid") for column in regressors.T])
        differenced_regressors = differenced_columns.reshape(-1, len(differenced_values)).T

        has_mean = d == 0
        coefficients = _estimate_coefficients(differenced_values, differenced_regressors, has_mean)
        errors = differenced_values - differenced_regressors @ coefficients
        arma, orders = self._search_orders(errors - errors.mean() if has_mean else errors, season_length)
        if len(coefficients):
            coefficients = _estimate_coefficients(differenced_values, differenced_regressors, has_mean, arma)
            errors = differenced_values - differenced_regressors @ coefficients

        # The forecast covers at least one cycle, from which the seasonal component is computed.
        error_mean = errors.mean() if has_mean else 0.0
        future_errors = error_mean + arma.compute_forecast(errors - error_mean, max(horizon, season_length))
        base_values = invert_differencing(values - regressors @ coefficients, future_errors, polynomial)
        specification = f"({orders.p},{d},{orders.q})"
        seasonal_component = np.zeros(horizon)
        if seasonal_d or orders.seasonal_p or orders.seasonal_q:
            specification += f"({orders.seasonal_p},{seasonal_d},{orders.seasonal_q}){season_length}"
            first_cycle = base_values[:season_length]
            seasonal_component = np.resize(first_cycle - first_cycle.mean(), horizon)
        return SeriesFit(
            base_values=base_values[:horizon],
            coefficients=coefficients,
            seasonal_component=seasonal_component,
            specification=specification,
        )

    def _select_differencing_orders(self, values: Floats, season_length: int) -> tuple[int, int]:
        """Return (d, D). An automatic d is 1 if the KPSS test rejects stationarity after D differences."""
        from statsmodels.tsa.stattools import kpss

        seasonal_d = 0
        if season_length > 1 and len(values) >= season_length + max(6, season_length // 6):
            if self.seasonal_d is None:
                seasonal_d = int(_has_strong_seasonality(values, season_length))
            else:
                seasonal_d = self.seasonal_d
        polynomial = build_differencing_polynomial(d=0, seasonal_d=seasonal_d, season_length=season_length)
        differenced_values = np.convolve(values, polynomial, "valid")
        if self.d is not None:
            return min(self.d, len(differenced_values) - 1), seasonal_d
        if len(differenced_values) > 8 and np.ptp(differenced_values) > 0:
            lag_count = int(3 * len(differenced_values) ** 0.5 / 13) + 1
            kpss_statistic = kpss(differenced_values, nlags=lag_count)[0]
            return int(kpss_statistic > KPSS_CRITICAL_VALUE), seasonal_d
        return 0, seasonal_d

    def _search_orders(self, errors: Floats, season_length: int) -> tuple[Arma, ArmaOrders]:
        """Return the ARMA fit to ``errors`` and its orders, found by a stepwise search.

        Each step changes one automatic order by 1, and the search stops when the AICc no longer decreases.
        """
        max_orders = self._compute_max_orders(len(errors), season_length)
        fixed_orders = {
            name: getattr(self, name) for name in ArmaOrders._fields if getattr(self, name) is not None
        }
        free_names = [name for name in ArmaOrders._fields if name not in fixed_orders]
        scaled_errors = errors / (errors.std() or 1)
        fits: dict[ArmaOrders, tuple[Arma, float]] = {}

        def compute_aicc(orders: ArmaOrders) -> float:
            if orders not in fits:
                fits[orders] = fit_arma(scaled_errors, orders, season_length)
            return fits[orders][1]

        current_orders = ArmaOrders(
            p=min(1, max_orders.p), q=min(1, max_orders.q), seasonal_p=0, seasonal_q=max_orders.seasonal_q
        )._replace(**fixed_orders)
        while True:
            candidates = [current_orders, *_iter_neighbours(current_orders, free_names, max_orders)]
            best_orders = min(candidates, key=compute_aicc)
            if best_orders == current_orders:
                return fits[best_orders][0], best_orders
            current_orders = best_orders

    def _compute_max_orders(self, observation_count: int, season_length: int) -> ArmaOrders:
        """Return the upper bounds of the search, which are lower for a small ``observation_count``."""
        max_supported_order = max(0, (observation_count - 4) // 4)
        max_order = min(self.max_order, max_supported_order)
        supports_season = season_length > 1 and observation_count > 1.25 * season_length
        max_seasonal_order = min(1, max_supported_order) if supports_season else 0
        return ArmaOrders(
            p=max_order, q=max_order, seasonal_p=max_seasonal_order, seasonal_q=max_seasonal_order
        )


def _iter_neighbours(
    orders: ArmaOrders, free_names: list[str], max_orders: ArmaOrders
) -> Iterator[ArmaOrders]:
    """Yield ``orders`` with one field in ``free_names`` changed by 1, between 0 and ``max_orders``."""
    for name in free_names:
        for increment in (-1, 1):
            order = getattr(orders, name) + increment
            if 0 <= order <= getattr(max_orders, name):
                yield orders._replace(**{name: order})


def _has_strong_seasonality(values: Floats, season_length: int) -> bool:
    """Return whether the first differences of ``values`` are correlated at lag ``season_length``.

    A series with fewer than three cycles also qualifies if it passes ``is_seasonal``.
    """
    differences = np.diff(values)
    current_differences = differences[season_length:]
    lagged_differences = differences[:-season_length]
    norm_product = np.sqrt(
        (current_differences @ current_differences) * (lagged_differences @ lagged_differences)
    )
    if current_differences @ lagged_differences > MIN_SEASONAL_CORRELATION * norm_product:
        return True
    return len(values) < 3 * season_length and bool(is_seasonal(values[None], season_length)[0])


def _fill_missing_values(values: Floats, season_length: int) -> Floats:
    """Fill each missing value from one season earlier or, if that is missing, from the previous period."""
    filled_values = values.copy()
    for period_index in np.flatnonzero(np.isnan(values)):
        seasonal_lag_index = period_index - season_length
        if seasonal_lag_index >= 0 and not np.isnan(filled_values[seasonal_lag_index]):
            filled_values[period_index] = filled_values[seasonal_lag_index]
        elif period_index > 0:
            filled_values[period_index] = filled_values[period_index - 1]
    return filled_values


def _estimate_coefficients(
    targets: Floats, regressors: Floats, has_mean: bool, arma: Arma | None = None
) -> Floats:
    """Return the coefficients of ``targets`` on ``regressors`` (periods × columns), centred if ``has_mean``.

    A ridge penalty of 1 regularises holidays that occur only once. If ``arma`` is passed, its
    autocorrelation is first filtered out of both sides.
    """
    columns = np.column_stack([targets, regressors])
    if has_mean:
        columns = columns - columns.mean(axis=0)
    if arma:
        columns = arma.compute_residuals(columns)
    inputs = columns[:, 1:]
    return np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ columns[:, 0])
