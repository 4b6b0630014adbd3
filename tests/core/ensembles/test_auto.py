from dataclasses import replace

import numpy as np
import pytest

from core.common.progress import Progress
from core.ensembles import thorough
from core.ensembles.auto import Auto
from core.ensembles.members import EnsembleMember
from core.evaluation import tuning
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import build_rolling_windows
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.regression.prophet import Prophet
from core.models.regression.sarima import Sarima
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import run_pipeline
from core.timeseries.calendar import Period
from tests.helpers import (
    build_cartesian_product,
    compute_wape,
    generate_iso_dates,
    generate_weekly_pattern,
    load_directory,
    make_panel,
    write_csv_files,
)

RANDOM = np.random.default_rng(0)
YEARLY_PATTERN = 100 + 60 * np.sin(np.arange(143) * 2 * np.pi / 52)
# Maps the name of a model to the (values, horizon, period) for which Auto must select it.
CASES_BY_MODEL_NAME = {
    "pooled_boost": (
        RANDOM.uniform(1, 5, (40, 1)) * YEARLY_PATTERN * RANDOM.normal(1, 0.1, (40, 143)),
        26,
        Period.WEEK,
    ),
    "theta": (
        100 + np.arange(72) + np.where(np.arange(72) % 12 == 11, 20, 0) + RANDOM.normal(0, 4, (8, 72)),
        12,
        Period.MONTH,
    ),
    "linear": (generate_weekly_pattern(12, 154), 14, Period.DAY),
    "lightgbm": (RANDOM.poisson(RANDOM.uniform(0.2, 1, (60, 1)), (60, 154)), 14, Period.DAY),
}


@pytest.fixture(scope="module")
def intermittent_dataset(tmp_path_factory):
    random = np.random.default_rng(0)
    rows = build_cartesian_product(
        shop=list("abcd"), item=list("uvwxyz"), date=generate_iso_dates("2024-01-01", 140)
    )
    poisson_means = np.repeat(random.uniform(0.1, 0.9, 24), 140)
    sales = rows.assign(units=random.poisson(poisson_means))
    return load_directory(write_csv_files(tmp_path_factory.mktemp("intermittent"), sales=sales))


def run_auto(dataset, effort, metric=None, on_provisional_result=None):
    config = ForecastConfig(model_specs=build_model_specs(Auto(effort=effort)), metric=metric)
    return run_pipeline(config, dataset, Progress(), on_provisional_result=on_provisional_result)


@pytest.mark.slow
@pytest.mark.parametrize("model_name", CASES_BY_MODEL_NAME)
def test_auto_with_each_data_pattern_selects_suitable_member_and_beats_seasonal_naive(model_name):
    values, horizon, period = CASES_BY_MODEL_NAME[model_name]
    actuals = values[:, -horizon:]
    forecast_cache = ForecastCache(make_panel(values[:, :-horizon], horizon, period), None)
    assert model_name in [model.name for model in forecast_cache.get_base_models(Auto())]

    windows = build_rolling_windows(forecast_cache.panel, 2)
    auto_forecast, naive_forecast = (
        forecast_cache.get_forecast(model, forecast_cache.future_window, Progress(), windows)
        for model in (Auto(), SeasonalNaive())
    )
    assert compute_wape(actuals, auto_forecast.values) < 0.95 * compute_wape(actuals, naive_forecast.values)
    assert sum(auto_forecast.fitted_model.compute_importance().values()) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_auto_with_provisional_results_returns_identical_final_result(intermittent_dataset, effort):
    provisional_results = []
    result = run_auto(intermittent_dataset, effort, on_provisional_result=provisional_results.append)
    expected = run_auto(intermittent_dataset, effort)
    assert provisional_results
    assert all(provisional_result.is_provisional for provisional_result in provisional_results)
    assert not result.is_provisional
    np.testing.assert_array_equal(result.forecast.values, expected.forecast.values)
    np.testing.assert_array_equal(
        result.calibrator.get_intervals()["upper_95"], expected.calibrator.get_intervals()["upper_95"]
    )


@pytest.mark.slow
def test_auto_with_intermittent_series_and_default_metric_forecasts_the_mean(intermittent_dataset):
    forecast = run_auto(intermittent_dataset, "quick").forecast
    assert forecast.values.mean() / intermittent_dataset.panel.values.mean() == pytest.approx(1, abs=0.06)


@pytest.mark.slow
def test_auto_with_intermittent_series_and_mae_forecasts_below_the_mean(intermittent_dataset):
    forecast = run_auto(intermittent_dataset, "quick", metric="mae").forecast
    assert forecast.values.mean() / intermittent_dataset.panel.values.mean() < 0.8


@pytest.mark.slow
def test_auto_with_thorough_effort_adds_members_within_budget_and_excludes_tuning_window(
    intermittent_dataset, monkeypatch
):
    def tune_to_different_model(forecast_cache, model, *args, **kwargs):
        """Run the real search, but always return a ``best_model`` that differs from ``model``."""
        tuning_result = tuning.tune_hyperparameters(forecast_cache, model, *args, **kwargs)
        return replace(tuning_result, best_model=replace(model, trees=model.trees // 2))

    monkeypatch.setattr(tuning, "MAX_TRIALS", 3)
    monkeypatch.setattr(thorough, "tune_hyperparameters", tune_to_different_model)
    monkeypatch.setattr(Sarima, "estimate_seconds", lambda *_: 1e6)
    monkeypatch.setattr(Prophet, "estimate_seconds", lambda *_: 1e6)
    dataset = replace(intermittent_dataset, panel=intermittent_dataset.panel.select_series(np.arange(2)))
    # With this many windows, the backtest would include the search window unless tuning excluded it.
    config = ForecastConfig(
        model_specs=build_model_specs(Auto(effort="thorough")),
        requested_window_count=tuning.TUNING_WINDOW_COUNT,
    )

    result = run_pipeline(config, dataset, Progress())

    member_titles = set(result.forecast.fitted_model.member_titles)
    assert {"CatBoost", "Extra trees"} <= member_titles
    assert "SARIMA" not in member_titles
    assert any(title.startswith("tuned ") for title in member_titles)
    search_window, *later_windows = build_rolling_windows(result.history, tuning.TUNING_WINDOW_COUNT)
    assert result.backtest.windows == tuple(later_windows)
    assert result.backtest.period_indices.min() >= search_window.end


def test_thorough_search_with_no_booster_in_portfolio_still_adds_members():
    cache = ForecastCache(make_panel(generate_weekly_pattern(1, 35), 7), None)
    search = thorough.ExtraMemberSearch(cache, (), 60, Progress())
    tried_ids = []
    search._try_member = lambda member, _: tried_ids.append(member.id)
    search.try_candidates([EnsembleMember("seasonal_naive", "seasonal naive", SeasonalNaive())])
    assert "catboost" in tried_ids
