from dataclasses import replace

import numpy as np
import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.ensembles.auto import Auto
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import Window
from core.models.base import Objective
from core.models.forecast import ForecastSource, compute_forecast
from core.models.pretrained import installation
from core.models.pretrained.chronos import Chronos
from core.pipeline.config import ForecastConfig
from core.reporting.summaries import collect_result_notices, describe_model
from core.reporting.tables import build_forecast_table
from core.services.forecasting import ForecastService, refit_result
from core.storage.project_file import open_project, save_project
from core.timeseries.calendar import Period
from core.timeseries.panel import Event
from tests.helpers import (
    build_baseline_plan,
    build_project_state,
    generate_shop_sales,
    generate_weekly_pattern,
    load_directory,
    make_panel,
    write_csv_files,
)

# The 10%, 50% and 90% quantiles that chronos-forecasting 2.3.2 gives for the history in the test below.
REFERENCE_QUANTILES = [
    [176.5, 167.2, 149.7, 136.7, 127.4, 121.7],
    [179.9, 170.6, 153.2, 139.9, 130.9, 125.3],
    [184.3, 174.2, 156.9, 142.9, 134.0, 128.5],
]


@pytest.fixture
def service(tmp_path):
    return ForecastService(load_directory(write_csv_files(tmp_path, sales=generate_shop_sales()), horizon=3))


@pytest.mark.slow
def test_chronos_with_real_weights_matches_reference_pipeline(real_model_directory, monkeypatch):
    monkeypatch.setenv(installation.DIRECTORY_VARIABLE, str(real_model_directory))
    if not installation.find_model_file():
        pytest.skip("Chronos-2 is not installed.")
    times = np.arange(100)
    panel = make_panel(
        100 + 30 * np.sin(times * 2 * np.pi / 12) + times / 2 + times * 37 % 11, 6, Period.MONTH
    )
    quantiles = compute_forecast(Chronos(), panel, Objective.SQUARED, Progress()).quantiles
    actual = [quantiles.interpolate_quantile(probability)[0] for probability in (0.1, 0.5, 0.9)]
    np.testing.assert_allclose(actual, REFERENCE_QUANTILES, rtol=0.005)


def test_chronos_with_attend_method_responds_to_future_covariates(tiny_model_path):
    promotions = np.random.default_rng(0).random((6, 147)) < 0.2
    panel, changed_panel = (
        make_panel(generate_weekly_pattern(), 7, covariates={"promo": flags})
        for flags in (promotions, promotions | (np.arange(147) >= 140))
    )
    forecast = compute_forecast(Chronos(method="attend"), panel, Objective.SQUARED, Progress())
    assert (forecast.predict_with_covariates(changed_panel, Progress()) != forecast.values).any(axis=1).all()


def test_chronos_with_backtest_sample_forecasts_every_series_only_at_the_final_cutoff(tiny_model_path):
    cache = ForecastCache(make_panel(generate_weekly_pattern(10), 7), None)
    fold, final = (
        cache.get_forecast(Chronos(backtest_series=4), window, Progress())
        for window in (Window(133, 7), cache.future_window)
    )
    assert np.count_nonzero(fold.sources == ForecastSource.MODEL) == 4
    assert (final.sources == ForecastSource.MODEL).all()


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + bytes([data[-1] ^ 1])])
def test_install_model_with_damaged_weights_installs_nothing(damage, tiny_weights_path):
    tiny_weights_path.write_bytes(damage(tiny_weights_path.read_bytes()))
    with pytest.raises(InputError, match="checksum differs"):
        installation.install_model(tiny_weights_path, Progress())
    assert installation.find_model_file() is None


@pytest.mark.slow
def test_auto_without_model_says_so_once_and_uses_it_after_installation(service, tiny_weights_path):
    result = service.run_forecast(ForecastConfig(), Progress())
    messages = [describe_model(result), *(notice.message for notice in collect_result_notices(result))]
    assert " ".join(messages).count("Chronos-2 is not installed") == 1

    installation.install_model(tiny_weights_path, Progress())
    result = service.run_forecast(ForecastConfig(), Progress())
    assert "not installed" not in describe_model(result)
    assert result.forecast.fitted_model.get_member_weights()["chronos"] > 0


@pytest.mark.slow
def test_auto_with_damaged_model_file_reports_it_and_continues(service, tiny_model_path):
    data = bytearray(tiny_model_path.read_bytes())
    data[len(data) // 2] ^= 1
    tiny_model_path.write_bytes(data)
    result = service.run_forecast(ForecastConfig(), Progress())
    (failure,) = result.selected.member_failures
    assert failure.member_id == "chronos"
    assert "it is damaged, and was not used" in failure.message


@pytest.mark.slow
def test_project_opened_without_model_has_unchanged_numbers(service, tiny_model_path, tmp_path):
    plan = build_baseline_plan(service.run_forecast(ForecastConfig(), Progress()))
    assert plan.result.selected.model == Auto()
    assert plan.result.forecast.quantiles
    path = save_project(build_project_state(plan), tmp_path / "plan.shelfcast", Progress())
    tiny_model_path.unlink()
    reopened = open_project(path, Progress()).result
    for result in (reopened, refit_result(reopened, Progress())):
        assert build_forecast_table(build_baseline_plan(result)).equals(build_forecast_table(plan))


def test_chronos_with_nearly_closed_holiday_has_no_spike_in_adjusted_history(tiny_model_path):
    panel = make_panel(np.random.default_rng(0).normal(5000, 100, (20, 1200)), 7)
    is_christmas = np.char.endswith(panel.dates[:1200].astype("datetime64[D]").astype(str), "12-25")
    panel.values[:, is_christmas] = 20
    panel = replace(panel, events=(Event("Christmas", panel.dates[:1200][is_christmas]),))
    assert np.nanmax(Chronos().fit(panel, Objective.SQUARED, Progress()).adjusted_history) < 6000
