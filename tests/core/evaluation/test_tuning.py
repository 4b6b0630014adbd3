import pytest

from core.common.progress import Progress
from core.evaluation import tuning
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.tuning import tune_hyperparameters
from core.models.baseline.moving_average import MovingAverage
from core.models.baseline.seasonal_mean import SeasonalMean
from tests.helpers import generate_weekly_pattern, make_panel


@pytest.mark.parametrize("search_method", ["bayesian", "random"])
def test_tune_hyperparameters_with_either_method_improves_score_without_using_later_data(
    search_method, monkeypatch
):
    monkeypatch.setattr(tuning, "MAX_TRIALS", 12)

    def tune_seasonal_mean(values, **options):
        return tune_hyperparameters(
            ForecastCache(make_panel(values, 14), "mae"),
            SeasonalMean(seasons=1),
            budget_seconds=60,
            search_method=search_method,
            progress=Progress(),
            **options,
        )

    values = generate_weekly_pattern()
    reported_trials = []
    result = tune_seasonal_mean(values, on_trial=reported_trials.append)
    assert result.tuned_score < result.initial_score
    assert tuple(reported_trials) == result.trials

    values[:, result.search_end_index :] *= 3
    modified_result = tune_seasonal_mean(values)
    assert modified_result.trials == result.trials
    assert modified_result.tuned_score != result.tuned_score


def test_tune_hyperparameters_with_exhausted_budget_runs_only_initial_trial():
    forecast_cache = ForecastCache(make_panel(generate_weekly_pattern(), 14), None)
    result = tune_hyperparameters(
        forecast_cache, MovingAverage(), budget_seconds=1e-9, search_method="random", progress=Progress()
    )
    assert len(result.trials) == 1
