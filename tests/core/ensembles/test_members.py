import logging

import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.ensembles.auto import Auto
from core.ensembles.ensemble import Ensemble
from core.models.baseline.naive import Naive
from core.models.statistical.theta import Theta
from core.pipeline.config import ForecastConfig, build_model_specs
from core.reporting.summaries import collect_result_notices
from core.reporting.tables import build_leaderboard_table
from core.services.forecasting import ForecastService
from core.storage.project_file import open_project, save_project
from tests.helpers import (
    build_baseline_plan,
    build_project_state,
    generate_shop_sales,
    load_directory,
    write_csv_files,
)

AUTO_CONFIG = ForecastConfig(model_specs=build_model_specs(Auto(effort="quick")))


@pytest.fixture
def service(tmp_path):
    return ForecastService(load_directory(write_csv_files(tmp_path, sales=generate_shop_sales()), horizon=3))


@pytest.fixture
def failing_theta(monkeypatch):
    def raise_error(*_):
        raise FileNotFoundError("weights.onnx is missing")

    monkeypatch.setattr(Theta, "fit", raise_error)


def test_failed_member_reaches_the_leaderboard_the_notices_and_the_log(service, failing_theta, caplog):
    with caplog.at_level(logging.WARNING, "core"):
        result = service.run_forecast(AUTO_CONFIG, Progress(), lambda _: None)
    leaderboard = build_leaderboard_table(build_baseline_plan(result))
    assert leaderboard.loc["auto", ["failure", "failed_members"]].tolist() == [
        "",
        "theta: weights.onnx is missing",
    ]
    assert [
        notice.message for notice in collect_result_notices(result) if notice.cause == "failed_member"
    ] == ["Auto went on without Theta, which failed: weights.onnx is missing."]
    assert "Ensemble member 'theta' failed at cutoff=24" in caplog.text
    assert "FileNotFoundError" in caplog.text


def test_failed_member_is_saved_with_the_project(service, failing_theta, tmp_path):
    result = service.run_forecast(AUTO_CONFIG, Progress())
    path = save_project(
        build_project_state(build_baseline_plan(result)), tmp_path / "a.shelfcast", Progress()
    )
    failures = open_project(path, Progress()).result.selected.member_failures
    assert [(failure.member_id, failure.message) for failure in failures] == [
        ("theta", "weights.onnx is missing")
    ]


def test_failed_member_is_tried_again_by_the_next_run(service, failing_theta, monkeypatch):
    service.run_forecast(AUTO_CONFIG, Progress())
    monkeypatch.undo()
    fitted_panels = []
    fit = Theta.fit
    monkeypatch.setattr(
        Theta, "fit", lambda *arguments: fitted_panels.append(arguments[1]) or fit(*arguments)
    )
    result = service.run_forecast(AUTO_CONFIG, Progress())
    assert result.selected.member_failures == []
    assert fitted_panels


def test_ensemble_reports_a_failure_inside_a_nested_ensemble(service, failing_theta):
    config = ForecastConfig(model_specs=build_model_specs(Auto(effort="quick"), Naive(), Ensemble()))
    result = service.run_forecast(config, Progress())
    assert [failure.member_id for failure in result.successful_results["ensemble"].member_failures] == [
        "theta"
    ]


def test_ensemble_with_no_working_member_names_the_cause(service, failing_theta):
    config = ForecastConfig(model_specs=build_model_specs(Theta(), Ensemble()))
    with pytest.raises(
        InputError, match=r"none of its models gave a forecast \(Theta: weights.onnx is missing\)"
    ):
        service.run_forecast(config, Progress())
