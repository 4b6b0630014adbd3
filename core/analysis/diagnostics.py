"""Distribution, stationarity and autocorrelation diagnostics of sales or of a model's residuals."""

import warnings
from collections.abc import Iterator

import numpy as np

from core.analysis.analysis_input import AnalysisInput
from core.analysis.covariates import build_histogram
from core.analysis.figure import Figure, Graph, Trace, format_amount
from core.analysis.statistics import interpolate_missing
from core.common.arrays import Floats
from core.common.formatting import format_localized
from core.common.notices import format_count
from core.timeseries.calendar import Period

MIN_OBSERVATIONS = 12
MAX_OBSERVATIONS = 2000
MAX_LAGS = 60


def iter_diagnostic_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    """Yield the diagnostics of the total sales per period."""
    panel = analysis_input.panel
    return _iter_series_diagnostics(panel.period_totals, panel.period, analysis_input.unit)


def iter_residual_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    """Yield the diagnostics of ``analysis_input.residuals``, or nothing if it is None."""
    if analysis_input.residuals is None:
        return iter(())
    return _iter_series_diagnostics(
        analysis_input.residuals, analysis_input.panel.period, "Sales less forecast"
    )


def describe_stationarity(values: Floats) -> str:
    """Describe the augmented Dickey-Fuller (ADF) test of ``values``.

    Its null hypothesis is a unit root, so only a small p-value indicates a stationary level.
    """
    from statsmodels.tsa.stattools import adfuller

    with warnings.catch_warnings(action="ignore"):
        p_value = adfuller(values)[1]
    conclusion = "The level is stable" if p_value < 0.05 else "The level may drift"
    operator = "<" if p_value < 0.001 else "="
    return f"{conclusion} (ADF test, p {operator} {format_localized(max(p_value, 0.001), '.3f')})."


def _iter_series_diagnostics(series: Floats, period: Period, unit: str) -> Iterator[Figure]:
    """Yield the figures for ``series``, or nothing if it is constant or has under ``MIN_OBSERVATIONS`` values."""
    observations = series[~np.isnan(series)].astype(float)
    if len(observations) < MIN_OBSERVATIONS or not np.ptp(observations):
        return
    yield _build_distribution_figure(observations, period, unit)
    yield _build_qq_figure(observations[-MAX_OBSERVATIONS:])
    values = interpolate_missing(series)[-MAX_OBSERVATIONS:]
    # The lag-1 correlation is undefined if either side is constant.
    if np.ptp(values[1:]) and np.ptp(values[:-1]):
        yield _build_lag_figure(values, period, unit)
        yield from _iter_autocorrelation_figures(values, period)


def _build_distribution_figure(values: Floats, period: Period, unit: str) -> Figure:
    p5, p25, median, p75, p95 = map(format_amount, np.percentile(values, [5, 25, 50, 75, 95]))
    caption = (
        f"The median is {median}. Half of the {period.noun}s lie from {p25} to {p75}, and nine in ten "
        f"from {p5} to {p95}."
    )
    return Figure("Distribution", caption, build_histogram(values, unit))


def _build_qq_figure(values: Floats) -> Figure:
    """Return a normal Q-Q plot of ``values`` and, if none is negative, of their Box-Cox transform."""
    from scipy.stats import boxcox, probplot

    samples = {"As they are": values}
    box_cox_note = "Box-Cox needs values that are never negative."
    if values.min() >= 0:
        positive_values = values + 1 if values.min() == 0 else values
        # The exponent is scale-invariant, and scaling to a mean of 1 keeps the powers of large values from vanishing.
        samples["After Box-Cox"], exponent = boxcox(positive_values / positive_values.mean())
        box_cox_note = (
            f"The Box-Cox power that best makes them so is {format_localized(exponent, '.2f')}, "
            "where 1 is no change and 0 the logarithm."
        )

    traces = []
    for name, sample in samples.items():
        z_scores = (sample - sample.mean()) / (sample.std() or 1)
        normal_quantiles, sample_quantiles = probplot(z_scores, fit=False)
        traces.append(Trace(name, normal_quantiles, sample_quantiles, style="dots"))
    endpoints = traces[0].x[[0, -1]]
    traces.append(Trace("Normal", endpoints, endpoints, style="guide"))
    graph = Graph(traces, x_label="Normal quantile", y_label="Deviations from the mean")
    return Figure("Q-Q plot", f"Normal values follow the line. {box_cox_note}", graph)


def _build_lag_figure(values: Floats, period: Period, unit: str) -> Figure:
    correlation = np.corrcoef(values[:-1], values[1:])[0, 1]
    caption = (
        f"One {period.noun} correlates {format_localized(correlation, '.2f')} with the next. "
        f"{describe_stationarity(values)}"
    )
    trace = Trace("Periods", values[:-1], values[1:], style="dots")
    return Figure("Lag plot", caption, Graph([trace], x_label=f"The {period.noun} before", y_label=unit))


def _iter_autocorrelation_figures(values: Floats, period: Period) -> Iterator[Figure]:
    """Yield the ACF and PACF of ``values``, with the 95% significance bounds ±1.96 / √n."""
    from statsmodels.tsa.stattools import acf, pacf

    seasonal_lag_count = max(2 * period.season_length + 2, 12)
    lag_count = min(MAX_LAGS, seasonal_lag_count, len(values) // 2 - 1)
    lags = np.arange(1, lag_count + 1)
    bound = 1.96 / np.sqrt(len(values))
    # NaN separates the upper line from the lower line.
    bound_positions = np.tile([0.5, lag_count + 0.5, np.nan], 2)
    bounds = Trace("Chance, 95%", bound_positions, np.repeat([bound, -bound], 3), style="guide")
    correlations_by_title = {
        "Autocorrelation (ACF)": acf(values, nlags=lag_count)[1:],
        "Partial autocorrelation (PACF)": pacf(values, nlags=lag_count, method="ldb")[1:],
    }
    for title, correlations in correlations_by_title.items():
        magnitudes = np.abs(correlations)
        caption = (
            f"{(magnitudes > bound).sum()} of {lag_count} lags go beyond chance. The strongest is "
            f"{format_count(lags[magnitudes.argmax()], period.noun)} back."
        )
        bars = Trace("Correlation", lags, correlations, style="bars")
        graph = Graph([bars, bounds], x_label=f"{period.noun.capitalize()}s back", y_label="Correlation")
        yield Figure(title, caption, graph)
