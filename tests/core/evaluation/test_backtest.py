from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.metrics import r2_score

from core.common.notices import InputError
from core.common.progress import Progress
from core.ensembles.ensemble import Ensemble
from core.evaluation.windows import Window
from core.models.base import Model, PrecomputedFit
from core.models.baseline.naive import Naive
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import (
    build_backtest_windows,
    create_forecast_cache,
    estimate_pipeline_seconds,
    run_pipeline,
)
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    load_directory,
    make_panel,
    write_csv_files,
)

# The ``value`` of each ConstantModel that has been fitted, in call order.
FITTED_VALUES = []


@dataclass(frozen=True)
class ConstantModel(Model):
    """Forecasts ``value`` everywhere. Fitting raises ZeroDivisionError if ``value`` is 0."""

    name = title = "constant"
    value: float = 0

    def fit(self, panel, objective, progress):
        FITTED_VALUES.append(self.value)
        return PrecomputedFit(np.full((panel.series_count, panel.horizon), 1 / (1 / self.value)))

    def estimate_seconds(self, panel):
        return 1


@pytest.fixture
def dataset(tmp_path):
    rows = build_cartesian_product(item=["a", "b"], date=generate_iso_dates("2024-01-01", 28))
    sales = rows.assign(units=[9, 11] * 14 + [18, 22] * 14)
    return load_directory(write_csv_files(tmp_path, sales=sales), horizon=2)


def run_models(dataset, *models, **config_fields):
    config = ForecastConfig(model_specs=build_model_specs(*models), **config_fields)
    return run_pipeline(config, dataset, Progress())


def test_backtest_with_constant_model_matches_manually_computed_scores(dataset):
    result = run_models(dataset, ConstantModel(value=10), SeasonalNaive(), metric="mae")
    backtest = result.backtest
    row = backtest.leaderboard.loc["constant"]
    # The errors are 1, 1, 8 and 12. A week has an odd number of days, so those of seasonal naive are 2 and 4.
    expected_scores = [5.5, -100 / 3, 100 * (1 - 5.5 / 3)]
    assert row[["mae", "bias", "gain"]].tolist() == pytest.approx(expected_scores, rel=1e-5)
    assert row["r2"] == pytest.approx(r2_score([9, 11, 18, 22], [10] * 4))
    assert result.selected.label == "seasonal_naive"
    constant_result = backtest.model_results[0]
    wape_by_step = backtest.compute_wape_by_step(constant_result)
    assert wape_by_step.tolist() == pytest.approx([100 * 9 / 27, 100 * 13 / 33])
    group_errors = backtest.compute_errors_by_group(constant_result, ["a", "b"])
    assert group_errors["wape"].to_dict() == pytest.approx({"b": 50, "a": 10})


def test_leaderboard_with_failed_model_lists_it_last_and_scores_the_others(dataset):
    result = run_models(dataset, ConstantModel(value=0), Naive(), Ensemble(), selected_model="constant")
    leaderboard = result.backtest.leaderboard
    assert leaderboard.index[-1] == "constant"
    assert "division by zero" in leaderboard["failure"].iloc[-1]
    assert leaderboard.loc["ensemble", "mae"] == leaderboard.loc["naive", "mae"]


def test_run_pipeline_with_only_failed_models_raises_input_error(dataset):
    with pytest.raises(InputError, match="No model gave a forecast"):
        run_models(dataset, ConstantModel(value=0))


def test_leaderboard_with_implausible_forecast_counts_fallback_series(dataset):
    leaderboard = run_models(dataset, ConstantModel(value=150)).backtest.leaderboard
    assert leaderboard["fell_back"].tolist() == [1]


def test_run_pipeline_with_one_changed_model_refits_only_that_model(dataset):
    def build_config(second_value):
        models = ConstantModel(value=1), ConstantModel(value=second_value), Ensemble(method="weights")
        return ForecastConfig(model_specs=build_model_specs(*models))

    config = build_config(second_value=2)
    forecast_cache = create_forecast_cache(config, dataset)
    run_pipeline(config, dataset, Progress(), forecast_cache)
    assert estimate_pipeline_seconds(config, forecast_cache) == 0

    FITTED_VALUES.clear()
    changed_config = build_config(second_value=3)
    expected_seconds = (4 + (22 + 24 + 26 + 28) / 28) / 2
    assert estimate_pipeline_seconds(changed_config, forecast_cache) == pytest.approx(expected_seconds)
    run_pipeline(changed_config, dataset, Progress(), forecast_cache)
    assert FITTED_VALUES == [3] * 4


@pytest.mark.parametrize(
    ("ensemble", "expected"),
    [
        (Ensemble(), 40),
        (Ensemble(method="median"), 20),
        (Ensemble(best=2), 15),
        (Ensemble(method="weights"), 15),
    ],
)
def test_ensemble_with_constant_members_matches_manually_computed_forecast(dataset, ensemble, expected):
    members = [ConstantModel(value=value) for value in (10, 20, 90)]
    result = run_models(dataset, ensemble, *members, selected_model="ensemble")
    assert result.forecast.values.ravel().tolist() == pytest.approx([expected] * 4)


def test_ensemble_with_learnt_weights_trains_only_on_earlier_folds(dataset):
    members = [ConstantModel(value=10), ConstantModel(value=90)]
    result = run_models(dataset, *members, Ensemble(method="weights"), selected_model="ensemble")
    first_fold, second_fold, _ = result.selected.folds
    assert first_fold.values[0, 0] == 50
    assert round(second_fold.values[0, 0]) == 15


def test_build_backtest_windows_with_tuned_model_excludes_windows_before_tuning_cutoff():
    tuned_spec = replace(build_model_specs(Naive())[0], tuning_cutoff=90)
    config = ForecastConfig(model_specs=(tuned_spec,), requested_window_count=3)
    assert build_backtest_windows(config, make_panel(np.ones(100), 10)) == (Window(90, 10),)
