"""Contract tests that every model in the registry must pass."""

from dataclasses import replace

import numpy as np
import psutil
import pytest

from core.common.parameters import get_parameters
from core.common.progress import Cancelled, Progress
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import build_rolling_windows
from core.models.base import Objective
from core.models.forecast import ForecastSource, compute_forecast
from core.pipeline.registry import get_model_registry
from core.reporting.explanation import explain_forecast
from core.timeseries.calendar import Period
from core.timeseries.panel import Event
from tests.helpers import generate_weekly_pattern, make_panel, predict


@pytest.fixture(params=get_model_registry())
def model(request):
    if request.param == "chronos":
        request.getfixturevalue("tiny_model_path")
    model_class = get_model_registry()[request.param]
    return model_class(trees=40) if hasattr(model_class, "trees") else model_class()


def generate_edge_case_values():
    """Return seven series: constant, all zero, two observations, partly missing, one sale, and two regular."""
    values = generate_weekly_pattern(7)
    values[0] = 7
    values[1] = 0
    values[2, :-2] = np.nan
    values[3, ::3] = np.nan
    values[4] = np.arange(140) == 100
    return values


@pytest.mark.slow
def test_compute_forecast_with_edge_case_series_returns_plausible_values(model):
    panel = make_panel(generate_edge_case_values(), 7).build_training_panel()
    forecast = compute_forecast(model, panel, Objective.SQUARED, Progress())
    assert forecast.sources.tolist() == [
        ForecastSource.CONSTANT,
        ForecastSource.NO_SALES,
        ForecastSource.TOO_SHORT,
        *[ForecastSource.MODEL] * 4,
    ]
    selling_indices = [0, 2, 3, 5, 6]
    history_means = np.nanmean(generate_edge_case_values()[selling_indices], axis=1)
    ratios = forecast.values.mean(axis=1)[selling_indices] / history_means
    assert (ratios > 0.45).all()
    assert (ratios < 1.3).all()
    assert forecast.values[0].tolist() == [7] * 7
    assert not forecast.values[1].any()
    assert forecast.values[4].max() < 1


@pytest.mark.slow
def test_predict_with_edge_case_series_and_no_fallback_returns_finite_values(model):
    forecast = predict(model, make_panel(generate_edge_case_values(), 7))
    assert np.isfinite(forecast).all()
    np.testing.assert_allclose(forecast[:2].mean(axis=1), [7, 0], atol=2)
    assert 0 < forecast[2].mean() < 3 * np.nanmax(generate_edge_case_values()[2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("history_length", "period"), [(4, Period.MONTH), (15, Period.MONTH), (60, Period.WEEK), (9, Period.YEAR)]
)
def test_predict_with_one_short_series_and_no_fallback_stays_near_its_level(model, history_length, period):
    values = np.random.default_rng(history_length).uniform(90, 110, history_length)
    forecast = predict(model, make_panel(values, 3, period))
    assert forecast.shape == (1, 3)
    assert (forecast > 40).all()
    assert (forecast < 170).all()


@pytest.mark.slow
def test_backtest_with_different_data_after_cutoff_returns_identical_forecast(model):
    """The two panels are equal before the cutoff, so this also checks that fitting is deterministic."""
    rng = np.random.default_rng(0)
    promotion_mask = rng.random((6, 154)) < 0.2
    original_footfall = rng.random((6, 154))

    def run_backtest(values, footfall):
        panel = make_panel(values, 14, covariates={"promo": promotion_mask, "footfall": footfall})
        past_covariate = replace(panel.covariates[1], is_known_future=False)
        panel = replace(panel, covariates=(panel.covariates[0], past_covariate))
        windows = build_rolling_windows(panel, 2)
        return ForecastCache(panel, "mae").get_forecast(model, windows[-1], Progress(), windows).values

    training_mask = np.arange(154) < 126
    altered_forecast = run_backtest(
        values=np.where(training_mask[:140], generate_weekly_pattern(), 1e6),
        footfall=np.where(training_mask, original_footfall, -5),
    )
    original_forecast = run_backtest(generate_weekly_pattern(), original_footfall)
    np.testing.assert_array_equal(original_forecast, altered_forecast)


@pytest.mark.slow
def test_compute_forecast_when_cancelled_raises_and_leaves_no_child_process(model):
    def cancel_after_start(completed_fraction, _):
        if completed_fraction > 0:
            progress.cancel_event.set()

    progress = Progress(cancel_after_start)
    with pytest.raises(Cancelled):
        compute_forecast(model, make_panel(generate_weekly_pattern(40), 7), Objective.SQUARED, progress)
    child_processes = psutil.Process().children(recursive=True)
    leaked_processes = [child for child in child_processes if "resource_tracker" not in str(child.cmdline())]
    assert leaked_processes == []


@pytest.mark.slow
def test_explain_forecast_in_promoted_period_bridges_recent_mean_to_forecast(model):
    promotion_mask = np.random.default_rng(3).random((6, 147)) < 0.25
    promotion_mask[0, 142] = True
    values = generate_weekly_pattern() * np.where(promotion_mask[:, :140], 2, 1)
    panel = make_panel(values, 7, covariates={"promo": promotion_mask})
    panel = replace(panel, events=(Event("Fair", panel.dates[[30, 80]]),))
    forecast = compute_forecast(model, panel, Objective.SQUARED, Progress())
    explanation = explain_forecast(forecast, panel, 0, 2)
    assert explanation.baseline == pytest.approx(panel.values[0, -91:].mean())
    assert explanation.forecast == forecast.values[0, 2]

    uses_covariates = hasattr(model, "drivers")
    if uses_covariates:
        # The promotion doubles sales, so it accounts for about half of this forecast.
        assert 0.2 < explanation.contributions["promotion"] / explanation.forecast < 0.75
        assert abs(explanation.contributions["recent level"]) < 0.35 * explanation.forecast
        past_promotion_mask = promotion_mask & (np.arange(147) < 140)
        covariates = make_panel(panel.values, 7, covariates={"promo": past_promotion_mask}).covariates
        unpromoted_values = forecast.predict_with_covariates(
            replace(panel, covariates=covariates), Progress()
        )
        assert unpromoted_values[0, 2] < 0.8 * explanation.forecast


def test_hyperparameter_formatted_as_text_parses_to_same_value(model):
    for parameter in get_parameters(type(model)):
        value = getattr(model, parameter.name)
        assert parameter.parse_value(parameter.format_value(value)) == value


def test_hyperparameter_set_to_search_space_value_is_accepted(model):
    for parameter in get_parameters(type(model)):
        for value in parameter.metadata.search_space:
            assert getattr(replace(model, **{parameter.name: value}), parameter.name) == value
