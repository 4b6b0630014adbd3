import numpy as np
import pytest
from scipy import stats

from core.analysis.analysis_input import AnalysisInput
from core.analysis.covariates import iter_covariate_figures
from core.analysis.diagnostics import describe_stationarity, iter_diagnostic_figures, iter_residual_figures
from core.analysis.groups import iter_group_figures
from core.analysis.overview import iter_overview_figures
from core.analysis.seasonality import iter_seasonality_figures
from core.timeseries.calendar import Period
from core.timeseries.panel import Event
from tests.helpers import make_panel

FIGURE_GENERATORS = (
    iter_overview_figures,
    iter_seasonality_figures,
    iter_group_figures,
    iter_covariate_figures,
    iter_residual_figures,
)


def build_figures_by_title(figure_generator, panel):
    return {figure.title: figure for figure in figure_generator(AnalysisInput(panel, "Units"))}


@pytest.fixture
def seasonal_panel():
    """Two years of daily sales with a Saturday peak, 10% growth, one promotion (+50%) and one event (-50%)."""
    values = np.tile([100.0, 100, 100, 100, 100, 170, 30], 104) * np.repeat([1, 1.1], 364)
    values[100] = 150
    values[200] = 50
    is_promoted = np.arange(728) == 100
    event = Event("Fair", np.array([np.datetime64("2022-01-03") + np.timedelta64(200, "D")]))
    return make_panel(values, horizon=0, covariates={"promo": [is_promoted]}, events=(event,))


def test_describe_stationarity_with_white_noise_reports_stable_level():
    noise = np.random.default_rng(1).normal(size=300)
    assert "is stable" in describe_stationarity(noise)


def test_describe_stationarity_with_random_walk_reports_drift():
    random_walk = np.random.default_rng(1).normal(size=300).cumsum()
    assert "may drift" in describe_stationarity(random_walk)


def test_qq_plot_with_large_skewed_sales_is_more_linear_after_box_cox():
    values = 1e7 * (1 + np.random.default_rng(1).lognormal(-2, 0.8, 200))
    figure = build_figures_by_title(iter_diagnostic_figures, make_panel(values, horizon=0))["Q-Q plot"]
    _, expected_exponent = stats.boxcox(values / 1e7)
    assert f"is {expected_exponent:.2f}" in figure.caption
    raw_correlation, transformed_correlation = (
        np.corrcoef(trace.x, trace.y)[0, 1] for trace in figure.chart.traces[:2]
    )
    assert transformed_correlation > raw_correlation
    assert transformed_correlation > 0.98


def test_weekday_profile_with_saturday_peak_states_its_size(seasonal_panel):
    figure = build_figures_by_title(iter_seasonality_figures, seasonal_panel)["By weekday"]
    assert figure.caption.startswith("Saturday sells 70% more")


def test_periodogram_with_sharp_weekly_peak_identifies_harmonic(seasonal_panel):
    figure = build_figures_by_title(iter_seasonality_figures, seasonal_panel)["Periodogram"]
    assert "echo of a sharp weekly peak" in figure.caption


def test_sales_over_time_with_two_years_states_annual_growth(seasonal_panel):
    figure = build_figures_by_title(iter_overview_figures, seasonal_panel)["Sales over time"]
    assert "10% more was sold in the last 364 days" in figure.caption


def test_lift_heatmap_with_event_and_promotion_shows_both_lifts(seasonal_panel):
    figure = build_figures_by_title(iter_covariate_figures, seasonal_panel)["Lift of holidays and promotions"]
    assert figure.chart.cells["Overall"].to_dict() == {"Fair": -0.5, "promo": 0.5}


def test_autocorrelation_with_weekly_pattern_peaks_at_lag_seven(seasonal_panel):
    figure = build_figures_by_title(iter_diagnostic_figures, seasonal_panel)["Autocorrelation (ACF)"]
    assert "7 days back" in figure.caption


@pytest.mark.slow
@pytest.mark.parametrize("period", [Period.HOUR, Period.DAY, Period.WEEK, Period.MONTH, Period.YEAR])
@pytest.mark.parametrize("history_length", [1, 3, 30, 110])
def test_figures_with_degenerate_series_have_data_and_finite_captions(period, history_length):
    rng = np.random.default_rng(0)
    signed_sales = rng.normal(0, 5, history_length)
    intermittent_sales = rng.poisson(0.3, history_length)
    values = np.vstack(
        [signed_sales, np.zeros(history_length), np.full(history_length, 4), intermittent_sales]
    )
    values[3, 1::3] = np.nan
    covariates = {"price": rng.random((4, history_length)), "promo": values > 1}
    full_panel = make_panel(values, horizon=0, period=period, start="1900-01-01", covariates=covariates)
    single_series_panels = [full_panel.select_series([series_index]) for series_index in range(4)]

    for panel in (full_panel, *single_series_panels):
        analysis_input = AnalysisInput(panel, "Units", residuals=panel.period_totals)
        figures = [figure for generator in FIGURE_GENERATORS for figure in generator(analysis_input)]
        assert figures
        for figure in figures:
            assert len(figure.chart.build_table()) > 0
            assert "nan" not in figure.caption
            assert "inf" not in figure.caption
