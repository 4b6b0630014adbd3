"""Prophet, fitted to each series with the library's Stan model."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from joblib import cpu_count

from core.common.arrays import Bools, Floats, Ints
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.features.design_matrix import DesignMatrix, FourierOptions
from core.models.base import FittedModel, Model, ModelFamily, Objective
from core.models.regression.per_series import SeriesFit, fit_per_series
from core.models.statistical.smoothing import MIN_SLOPE_OBSERVATIONS
from core.models.transform import TargetTransform
from core.timeseries.panel import Panel

# The share of the history that may contain changepoints, which is the library's default.
CHANGEPOINT_RANGE = 0.8
SCREENING_T_THRESHOLD = 3


@dataclass(frozen=True)
class Prophet(FourierOptions, Model):
    name = "prophet"
    title = "Prophet"
    summary = "Meta's model for each series: a trend that can bend, seasonal waves, holidays and drivers."
    family = ModelFamily.STATISTICAL

    seasonality: Annotated[
        Literal["additive", "multiplicative"],
        Param(
            "Seasonality",
            "Multiplicative effects grow with the trend.",
            search_space=("additive", "multiplicative"),
        ),
    ] = "additive"
    growth: Annotated[
        Literal["linear", "flat"], Param("Trend", "Flat has none.", search_space=("linear", "flat"))
    ] = "linear"
    changepoints: Annotated[
        int, Param("Changepoints", "Where the trend may bend.", minimum=1, maximum=200)
    ] = 25
    changepoint_prior: Annotated[
        float,
        Param(
            "Trend flexibility",
            "Higher lets it bend more.",
            minimum=0.001,
            maximum=10,
            search_space=(0.001, 0.5),
        ),
    ] = 0.05
    seasonality_prior: Annotated[
        float,
        Param(
            "Season flexibility",
            "Lower shrinks the waves.",
            minimum=0.001,
            maximum=100,
            search_space=(0.01, 10),
        ),
    ] = 10.0
    holiday_prior: Annotated[
        float,
        Param(
            "Holiday and driver flexibility",
            "Lower shrinks their effects.",
            minimum=0.001,
            maximum=100,
            search_space=(0.01, 10),
        ),
    ] = 0.05

    screen: Annotated[
        bool,
        Param(
            "Screen drivers",
            "Apart from prices and promotions, a series uses only what clearly moves its sales.",
            search_space=(True, False),
        ),
    ] = True

    def estimate_seconds(self, panel: Panel) -> float:
        event_factor = 1 + min(len(panel.events), 40) / 10
        seconds_per_series = 0.015 + 6e-5 * panel.history_length * event_factor
        return 2 + panel.series_count * seconds_per_series / cpu_count()

    def build_design(self, panel: Panel) -> DesignMatrix:
        return DesignMatrix(panel, self, self.build_fourier_terms(panel))

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        transform = TargetTransform.build_from_data("auto", objective, panel.values)
        timestamps = panel.dates.astype(np.int64)
        fourier_term_count = len(self.build_fourier_terms(panel))
        # The covariates' columns are last for every series, however many holiday columns precede them.
        block = self.build_design(panel).build_series_block(0)
        commercial_offsets = [
            index - len(block.terms)
            for index, (_, effect_type) in enumerate(block.terms)
            if effect_type in (EffectType.PRICE, EffectType.PROMOTION)
        ]
        fit = fit_per_series(
            series_fitter=partial(self._fit_series, timestamps, fourier_term_count, commercial_offsets),
            design_factory=self.build_design,
            panel=panel,
            transform=transform,
            progress=progress,
        )
        return replace(fit, is_multiplicative=self.seasonality == "multiplicative")

    def _fit_series(
        self,
        timestamps: Ints,
        fourier_term_count: int,
        commercial_offsets: list[int],
        values: Floats,
        design_matrix: Floats,
    ) -> SeriesFit:
        """Fit the Stan model to ``values``. ``timestamps`` and ``design_matrix`` also cover the horizon.

        The library's high-level interface is bypassed because it spends most of its time building a design
        matrix for each series. The first ``fourier_term_count`` columns get the seasonality prior. Neither
        they nor the columns at ``commercial_offsets``, which count from the end, are screened.
        """
        observed_indices = np.flatnonzero(~np.isnan(values))
        observed_values = values[observed_indices]
        coefficients = np.zeros(design_matrix.shape[1])
        if len(observed_values) < MIN_SLOPE_OBSERVATIONS or np.ptp(observed_values) == 0:
            horizon = len(design_matrix) - len(values)
            return SeriesFit(np.full(horizon, observed_values.mean()), coefficients)

        # The Stan model expects values with a maximum magnitude of 1, and observed times from 0 to 1.
        scale = np.abs(observed_values).max()
        times = (timestamps - timestamps[observed_indices[0]]) / np.ptp(timestamps[observed_indices])
        changepoint_times = self._select_changepoint_times(times[observed_indices])
        varying_indices = np.flatnonzero(np.ptp(design_matrix[observed_indices], axis=0) > 0)
        if self.screen:
            is_significant = _test_columns(
                observed_values, design_matrix[np.ix_(observed_indices, varying_indices)]
            )
            is_commercial = np.isin(varying_indices - design_matrix.shape[1], commercial_offsets)
            varying_indices = varying_indices[
                is_significant | is_commercial | (varying_indices < fourier_term_count)
            ]
        if len(varying_indices):
            regressors = design_matrix[np.ix_(observed_indices, varying_indices)]
            is_fourier_term = varying_indices < fourier_term_count
            prior_scales = np.where(is_fourier_term, self.seasonality_prior, self.holiday_prior).tolist()
        else:
            # The Stan model needs at least one column.
            regressors = np.zeros((len(observed_indices), 1))
            prior_scales = [1.0]
        estimates = self._fit_stan_model(
            scaled_values=observed_values / scale,
            times=times[observed_indices],
            changepoint_times=changepoint_times,
            regressors=regressors,
            prior_scales=prior_scales,
        )

        trend = self._predict_trend(estimates, times[len(values) :], changepoint_times)
        coefficient_scale = 1 if self.seasonality == "multiplicative" else scale
        coefficients[varying_indices] = estimates["beta"][0][: len(varying_indices)] * coefficient_scale
        return SeriesFit(trend * scale, coefficients)

    def _select_changepoint_times(self, times: Floats) -> Floats:
        """Return evenly spaced entries from the first ``CHANGEPOINT_RANGE`` of ``times``, or else [0]."""
        last_index = int(len(times) * CHANGEPOINT_RANGE) - 1
        changepoint_count = min(self.changepoints, last_index)
        changepoint_indices = np.linspace(0, last_index, changepoint_count + 1).round().astype(int)[1:]
        return times[changepoint_indices] if len(changepoint_indices) else np.zeros(1)

    def _fit_stan_model(
        self,
        scaled_values: Floats,
        times: Floats,
        changepoint_times: Floats,
        regressors: Floats,
        prior_scales: list[float],
    ) -> dict[str, Floats]:
        """Return the estimates by Stan parameter name. ``regressors`` is observations × columns."""
        is_flat = self.growth == "flat"
        multiplicative_indicator = float(self.seasonality == "multiplicative")
        column_count = len(prior_scales)
        stan_data = {
            "T": len(times),
            "S": len(changepoint_times),
            "K": column_count,
            "tau": self.changepoint_prior,
            "trend_indicator": 2 if is_flat else 0,
            "y": scaled_values,
            "t": times,
            "t_change": changepoint_times,
            "cap": np.zeros(len(times)),
            "X": pd.DataFrame(regressors.round(6)),
            "sigmas": prior_scales,
            "s_a": np.full(column_count, 1 - multiplicative_indicator),
            "s_m": np.full(column_count, multiplicative_indicator),
        }
        initial_parameters = {
            "k": 0 if is_flat else scaled_values[-1] - scaled_values[0],
            "m": scaled_values.mean() if is_flat else scaled_values[0],
            "delta": np.zeros(len(changepoint_times)),
            "beta": np.zeros(column_count),
            "sigma_obs": 1,
        }
        return _load_library_model().stan_backend.fit(
            initial_parameters, stan_data, algorithm="LBFGS", seed=0
        )

    def _predict_trend(
        self, estimates: dict[str, Floats], times: Floats, changepoint_times: Floats
    ) -> Floats:
        library_model = _load_library_model()
        offset = estimates["m"][0][0]
        if self.growth == "flat":
            return library_model.flat_trend(times, offset)
        return library_model.piecewise_linear(
            t=times,
            deltas=estimates["delta"][0],
            k=estimates["k"][0][0],
            m=offset,
            changepoint_ts=changepoint_times,
        )


def _test_columns(values: Floats, columns: Floats) -> Bools:
    """Return whether each of ``columns`` is significant in a regression of the changes in ``values``.

    Changes are used because a slow index, such as inflation, matches the level of any trending series by chance.
    """
    changes, column_changes = np.diff(values), np.diff(columns, axis=0)
    pseudoinverse = np.linalg.pinv(column_changes, rtol=1e-6)
    coefficients = pseudoinverse @ changes
    degrees_of_freedom = len(changes) - len(coefficients)
    if degrees_of_freedom < 1:
        return np.zeros(len(coefficients), bool)
    variance = ((changes - column_changes @ coefficients) ** 2).sum() / degrees_of_freedom
    return coefficients**2 > SCREENING_T_THRESHOLD**2 * variance * (pseudoinverse**2).sum(axis=1)


@cache
def _load_library_model() -> Any:
    """Return this process's ``prophet.Prophet``, which provides the Stan backend and the trend functions."""
    import prophet

    return prophet.Prophet()
