import json
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest

from core.models.baseline.naive import Naive
from core.services.forecasting import ForecastService
from desktop_app import system
from desktop_app.cli import commands
from desktop_app.cli.main import main
from resources import SAMPLE_DIRECTORY
from tests.helpers import build_cartesian_product, generate_iso_dates, write_csv_files

FAST_MODEL_ARGUMENTS = ["--model", "seasonal_naive"]
RUN_WITHOUT_QT_SCRIPT = """
import sys
from desktop_app.cli.main import main
assert main() == 0
assert "PySide6" not in sys.modules
"""


def run_forecast_command(input_path, output_directory, *arguments):
    """Call ``shelfcast run``, and return the exit code."""
    return main(["run", str(input_path), "--out", str(output_directory), *arguments])


def run_inspect_command(capsys, input_path, *arguments):
    """Call ``shelfcast inspect``, which must succeed, and return its parsed output."""
    assert main(["inspect", str(input_path), *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def test_inspect_without_options_prints_inferred_config(capsys):
    summary = run_inspect_command(capsys, SAMPLE_DIRECTORY)
    sales = pd.read_csv(SAMPLE_DIRECTORY / "sales.csv")
    assert summary["date"] == "date"
    assert summary["value"] == "units"
    assert summary["by"] == ["store", "product"]
    assert summary["period"] == "day"
    assert summary["series"] == 18
    assert summary["first"] == sales.date.min()
    assert summary["last"] == sales.date.max()
    assert summary["total"] == sales.units.sum()
    assert len(summary["files"]) == 9
    assert summary["notices"] == []


def test_inspect_with_options_overrides_inferred_config(capsys):
    arguments = ["--by", "product", "--period", "week", "--value", "promotion"]
    summary = run_inspect_command(capsys, SAMPLE_DIRECTORY, *arguments)
    assert summary["series"] == 6
    assert summary["period"] == "week"
    assert summary["value"] == "promotion"


def test_inspect_with_wizard_equivalent_options_applies_them(tmp_path, capsys):
    sales = build_cartesian_product(shop=list("ab"), date=generate_iso_dates("2024-01-07", 28))
    sales = sales.assign(units=2, price=range(56))
    write_csv_files(
        tmp_path,
        sales="x\n" + sales.to_csv(index=False, sep="~"),
        shops="code,size\na,1\nb,2\n",
        old="a,b\n1,2\n",
    )
    command_line = (
        "--delimiter sales.csv=~ --header-row sales.csv=2 --file old.csv=ignored --role sales.csv:price=ignored "
        "--join shops.csv:code=shop --period week --week-start Sunday --exclude shop=b --absent out-of-stock"
    )
    summary = run_inspect_command(capsys, tmp_path, *command_line.split())
    assert summary["total"] == 112
    assert summary["used"] == {"total": 56, "rows": 28}
    assert summary["absent"] == "out of stock"
    assert [file["role"] for file in summary["files"]] == ["ignored", "history", "side table"]
    assert summary["files"][1]["columns"] == {"price": "ignored"}
    assert summary["files"][2]["join"] == {"code": "shop"}


def test_run_without_display_writes_outputs_and_does_not_import_qt(tmp_path):
    arguments = ["run", SAMPLE_DIRECTORY, "--out", tmp_path, "--model", "xgboost", "--metric", "rmse"]
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    process = subprocess.run(
        [sys.executable, "-c", RUN_WITHOUT_QT_SCRIPT, *arguments],
        capture_output=True,
        text=True,
        env=environment,
    )
    assert process.returncode == 0, process.stderr
    assert "(RMSE)" in process.stdout
    forecast = pd.read_csv(tmp_path / "forecast.csv")
    interval_columns = ["lower_80", "upper_80", "lower_95", "upper_95"]
    assert list(forecast) == ["store", "product", "date", "forecast", *interval_columns]
    submission = pd.read_csv(tmp_path / "submission.csv")
    expected = pd.read_csv(SAMPLE_DIRECTORY / "future.csv").merge(forecast)
    assert submission.to_dict("list") == {"id": expected.id.tolist(), "units": expected.forecast.tolist()}


def test_run_with_short_horizon_fills_entire_template(tmp_path):
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path, "--horizon", "2", *FAST_MODEL_ARGUMENTS) == 0
    assert len(pd.read_csv(tmp_path / "forecast.csv")) == 36
    assert len(pd.read_csv(tmp_path / "submission.csv").dropna()) == 18 * 42


def test_run_with_ambiguous_ids_exports_them_unchanged(tmp_path):
    item_ids = ["007", "7", "NA", "1234567890123456789", 'a,"b"', "=6*7"]
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 9), item=item_ids).assign(units=3)
    write_csv_files(tmp_path, sales=sales)
    assert run_forecast_command(tmp_path, tmp_path / "out", *FAST_MODEL_ARGUMENTS) == 0
    forecast = pd.read_csv(tmp_path / "out/forecast.csv", dtype=str, keep_default_na=False)
    assert set(forecast["item"]) == set(item_ids)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--value", "nope"], "sales.csv: there is no column “nope”"),
        (["--horizon", "0"], "horizon must be"),
        (["--only", "store=Moon"], "No series passes"),
    ],
)
def test_run_with_invalid_input_exits_with_code_2_and_writes_nothing(
    tmp_path, capsys, arguments, expected_message
):
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path / "out", *arguments) == 2
    assert expected_message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_run_with_one_unwritable_output_leaves_other_outputs_unchanged(tmp_path, capsys):
    (tmp_path / "forecast.csv").write_text("old")
    (tmp_path / "submission.csv").mkdir()
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path, *FAST_MODEL_ARGUMENTS) == 2
    assert "submission.csv: it cannot be written" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["forecast.csv", "submission.csv"]
    assert (tmp_path / "forecast.csv").read_text() == "old"


def test_run_with_unwritable_output_directory_fails_before_loading(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(commands, "load_dataset", lambda *_: pytest.fail("load_dataset was called"))
    (tmp_path / "file").touch()
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path / "file" / "results") == 2
    assert "results: it cannot be written" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


@pytest.mark.parametrize("file_name", ["totals.csv", "submission.csv"])
def test_run_with_unwritable_output_file_fails_before_training(tmp_path, capsys, monkeypatch, file_name):
    monkeypatch.setattr(ForecastService, "run_forecast", lambda *_: pytest.fail("run_forecast was called"))
    (tmp_path / file_name).mkdir()
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path) == 2
    assert f"{file_name}: it cannot be written" in capsys.readouterr().err


@pytest.mark.usefixtures("default_interrupt_handler")
def test_run_with_sigint_converted_to_library_error_exits_with_code_130(tmp_path, monkeypatch):
    def convert_interrupt(*_):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            raise ImportError("initialization failed") from error

    monkeypatch.setattr(Naive, "fit", convert_interrupt)
    arguments = ["--model", "naive", *FAST_MODEL_ARGUMENTS]
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path / "results", *arguments) == 130
    assert list(tmp_path.iterdir()) == []


def test_run_with_output_path_equal_to_input_file_does_not_overwrite_it(tmp_path):
    directory = shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "data")
    template_path = (directory / "submission_template.csv").rename(directory / "submission.csv")
    original_bytes = template_path.read_bytes()
    assert run_forecast_command(directory, directory, *FAST_MODEL_ARGUMENTS) == 2
    assert template_path.read_bytes() == original_bytes


def test_run_with_previous_outputs_in_input_directory_writes_same_submission(tmp_path):
    directory = shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "data")
    assert run_forecast_command(directory, directory, *FAST_MODEL_ARGUMENTS) == 0
    first_submission = (directory / "submission.csv").read_bytes()
    assert run_forecast_command(directory, directory, *FAST_MODEL_ARGUMENTS) == 0
    assert (directory / "submission.csv").read_bytes() == first_submission


def test_run_with_repeated_model_applies_settings_by_label(tmp_path):
    command_line = (
        "--model moving_average --model moving_average --model seasonal_mean --model ensemble "
        "--set moving_average_2.window=1 --set ensemble.method=median --use moving_average_2"
    )
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path, *command_line.split()) == 0
    leaderboard = pd.read_csv(tmp_path / "leaderboard.csv", index_col="model")
    assert leaderboard.rmse.is_monotonic_increasing
    assert len(leaderboard) == 4
    assert leaderboard.loc["moving_average_2", ["settings", "used"]].tolist() == ["window=1", True]
    last_day_total = pd.read_csv(SAMPLE_DIRECTORY / "sales.csv").tail(18).units.sum()
    assert pd.read_csv(tmp_path / "forecast.csv").forecast.sum() == 42 * last_day_total


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("xgboost.trees=many", "trees must be a whole number"),
        ("xgboost.tres=5", "has no parameter “tres”"),
        ("ses.alpha=0.5", "“ses” is not one of the chosen models"),
        ("xgboost.lags=1,0", "lags must be whole numbers from 1"),
        ("trees", "not of the form"),
    ],
)
def test_run_with_invalid_setting_reports_the_cause(tmp_path, capsys, setting, expected_message):
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path, "--model", "xgboost", "--set", setting) == 2
    assert expected_message in capsys.readouterr().err


def test_run_with_tune_reports_held_out_score_and_applies_tuned_settings(tmp_path, capsys):
    arguments = ["--model", "ses", "--set", "ses.alpha=1", "--tune", "1"]
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path, *arguments) == 0
    assert "that the search did not see" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "leaderboard.csv").settings[0].startswith("alpha=0.")


@pytest.mark.parametrize(
    ("arguments", "expected_model", "expected_settings"),
    [
        (["--effort", "quick"], "auto", "effort=quick"),
        (["--set", "xgboost.trees=9"], "xgboost", "trees=9"),
    ],
)
def test_run_without_model_option_uses_auto_unless_a_setting_names_a_model(
    tmp_path, arguments, expected_model, expected_settings
):
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 60)).assign(units=range(60))
    write_csv_files(tmp_path, sales=sales)
    assert run_forecast_command(tmp_path, tmp_path / "out", *arguments) == 0
    leaderboard = pd.read_csv(tmp_path / "out" / "leaderboard.csv")
    assert leaderboard.model.item() == expected_model
    assert leaderboard.settings.item() == expected_settings


def test_run_with_effort_and_without_auto_exits_with_code_2(tmp_path, capsys):
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path, *FAST_MODEL_ARGUMENTS, "--effort", "quick") == 2
    assert "for Auto" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux needs system libraries.")
def test_launch_with_missing_system_library_names_its_package(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setenv("DISPLAY", str(tmp_path / "display"))
    monkeypatch.setitem(system.X11_LIBRARIES, "libnot-there.so.0", ("libnot-there0", "not-there"))
    assert main([]) == 1
    assert "libnot-there0" in capsys.readouterr().err


@pytest.mark.parametrize("is_verbose", [False, True])
def test_run_with_failing_model_prints_traceback_only_if_verbose(is_verbose, tmp_path, monkeypatch, capsys):
    def raise_error(*_):
        raise FileNotFoundError("missing.bin")

    monkeypatch.setattr(Naive, "fit", raise_error)
    arguments = [*FAST_MODEL_ARGUMENTS, "--model", "naive", *(["--verbose"] if is_verbose else [])]
    assert run_forecast_command(SAMPLE_DIRECTORY, tmp_path, *arguments) == 0
    error_output = capsys.readouterr().err
    assert "missing.bin" in error_output
    assert ("Traceback" in error_output) is is_verbose


def test_run_with_quantiles_writes_columns_that_project_keeps_and_a_pinball_score(tmp_path):
    assert (
        run_forecast_command(SAMPLE_DIRECTORY, tmp_path, *FAST_MODEL_ARGUMENTS, "--quantiles", "0.99,0.5")
        == 0
    )
    assert run_forecast_command(tmp_path / "project.shelfcast", tmp_path) == 0
    forecast = pd.read_csv(tmp_path / "forecast.csv")
    assert list(forecast)[-2:] == ["quantile_0.5", "quantile_0.99"]
    assert forecast["quantile_0.5"].sum() < forecast.upper_95.sum() < forecast["quantile_0.99"].sum()
    assert 0 < pd.read_csv(tmp_path / "leaderboard.csv").pinball.item() < 100


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces ulimit -v")
def test_run_under_a_small_address_space_limit_exits_with_a_message(tmp_path):
    command = ["sh", "-c", 'ulimit -v 800000; exec "$@"', "sh", sys.executable, "-m", "desktop_app", "run"]
    process = subprocess.run(
        [*command, SAMPLE_DIRECTORY, "--out", tmp_path], capture_output=True, text=True, check=False
    )
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "not enough memory" in process.stderr
