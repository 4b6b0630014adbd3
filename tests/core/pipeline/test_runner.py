from dataclasses import replace

import numpy as np
import pytest

from core.common.progress import Progress
from core.ensembles.auto import Auto
from core.evaluation.windows import Window
from core.models.baseline.naive import Naive
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.planning_config import PlanConfig
from core.pipeline.runner import create_forecast_cache, estimate_pipeline_seconds, run_pipeline
from core.services.forecasting import ForecastService
from core.storage.project_file import ProjectState, open_project, save_project
from tests.helpers import build_cartesian_product, generate_iso_dates, load_directory, write_csv_files

pytestmark = pytest.mark.slow

STANDALONE_CONFIG = ForecastConfig(model_specs=build_model_specs(Auto()))
COMPARISON_CONFIG = ForecastConfig(model_specs=build_model_specs(Naive(), Auto()), selected_model="auto")
# 27 months leave 12 after the first year and a quarter, which are divided among the windows.
STANDALONE_WINDOWS = (Window(15, 6), Window(21, 6))
COMPARISON_WINDOWS = (Window(15, 4), Window(19, 4), Window(23, 4))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    rows = build_cartesian_product(
        shop=list("abcde"), item=list("wxyz"), date=generate_iso_dates("2022-01-01", 27, "MS")
    )
    random = np.random.default_rng(0)
    months = np.arange(27)
    means = random.uniform(1, 5, (20, 1)) * (100 + 2 * months + 30 * np.sin(months * np.pi / 6))
    sales = rows.assign(units=random.poisson(means).ravel())
    return load_directory(write_csv_files(tmp_path_factory.mktemp("monthly"), sales=sales), horizon=6)


@pytest.fixture(scope="module")
def standalone_result(dataset):
    return run_pipeline(STANDALONE_CONFIG, dataset, Progress())


@pytest.fixture(scope="module")
def comparison_result(dataset):
    return run_pipeline(COMPARISON_CONFIG, dataset, Progress())


def assert_same_forecast(result, expected):
    np.testing.assert_array_equal(result.forecast.values, expected.forecast.values)
    assert result.forecast.fitted_model.describe_fit() == expected.forecast.fitted_model.describe_fit()
    np.testing.assert_equal(result.calibrator.get_intervals(), expected.calibrator.get_intervals())
    np.testing.assert_equal(
        result.calibrator.get_intervals(result.history.total_level),
        expected.calibrator.get_intervals(expected.history.total_level),
    )


def test_auto_in_comparison_matches_standalone_forecast_and_intervals(comparison_result, standalone_result):
    assert standalone_result.backtest.windows == STANDALONE_WINDOWS
    assert "in the backtest" in standalone_result.forecast.fitted_model.describe_fit()
    assert_same_forecast(comparison_result, standalone_result)


def test_comparison_with_auto_scores_every_model_on_the_same_windows(comparison_result):
    backtest = comparison_result.backtest
    assert backtest.windows == COMPARISON_WINDOWS
    for model_result in backtest.model_results:
        assert [fold.values.shape for fold in model_result.folds] == [(20, 4)] * 3


def test_comparison_with_changed_last_window_has_unchanged_folds(dataset, comparison_result):
    values = dataset.panel.values.copy()
    values[::2, COMPARISON_WINDOWS[-1].cutoff :] *= 1.5
    changed_dataset = replace(dataset, panel=replace(dataset.panel, values=values))
    result = run_pipeline(COMPARISON_CONFIG, changed_dataset, Progress())
    assert not np.array_equal(result.forecast.values, comparison_result.forecast.values)
    np.testing.assert_array_equal(
        result.selected.fold_predictions, comparison_result.selected.fold_predictions
    )


def test_auto_compared_with_tuned_model_ignores_its_tuning_cutoff(dataset, standalone_result):
    naive_spec, auto_spec = COMPARISON_CONFIG.model_specs
    config = replace(COMPARISON_CONFIG, model_specs=(replace(naive_spec, tuning_cutoff=23), auto_spec))
    result = run_pipeline(config, dataset, Progress())
    assert result.backtest.windows == (Window(23, 4),)
    assert_same_forecast(result, standalone_result)


def test_auto_with_shared_forecast_cache_is_unchanged_by_adding_a_model(dataset, standalone_result):
    service = ForecastService(dataset)
    for config in (STANDALONE_CONFIG, COMPARISON_CONFIG, STANDALONE_CONFIG):
        result = service.run_forecast(config, Progress(), on_provisional_result=lambda _: None)
        assert_same_forecast(result, standalone_result)


def test_reopened_comparison_matches_standalone_intervals(
    dataset, comparison_result, standalone_result, tmp_path
):
    state = ProjectState(COMPARISON_CONFIG, PlanConfig(), dataset, comparison_result)
    path = save_project(state, tmp_path / "project.shelfcast", Progress())
    assert_same_forecast(open_project(path, Progress()).result, standalone_result)


def test_estimate_pipeline_seconds_in_comparison_includes_standalone_windows(dataset):
    forecast_cache = create_forecast_cache(COMPARISON_CONFIG, dataset)
    # With an explicit count, Auto has the same windows as the leaderboard.
    explicit_config = replace(COMPARISON_CONFIG, requested_window_count=3)
    run_pipeline(explicit_config, dataset, Progress(), forecast_cache)
    # A member that the backtest has dropped is never fitted at the final cutoff, so the estimate may exceed 0.
    remaining_seconds = estimate_pipeline_seconds(explicit_config, forecast_cache)
    assert remaining_seconds < 0.2 * estimate_pipeline_seconds(COMPARISON_CONFIG, forecast_cache)
