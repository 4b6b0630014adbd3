"""Tests the monthly planning cycle and its reports through the command line."""

import errno
from dataclasses import replace
from pathlib import Path

import openpyxl
import pandas as pd
import pypdf
import pytest

from core.common.progress import Progress
from core.pipeline.planning_config import Measure, NewItem, Override
from core.planning.query import query_plan
from core.planning.tracking import evaluate_snapshots
from core.reporting.plan_tables import build_long_table
from core.reporting.report import sheet_layout
from core.reporting.report import sheets as sheets_module
from core.reporting.spreadsheet_csv import encode_spreadsheet_csv
from core.storage.project_file import open_project, save_project
from desktop_app.cli.main import main
from tests.helpers import (
    apply_overrides,
    build_project_state,
    build_stored_plan,
    generate_shop_sales,
    get_values_by_name,
    write_csv_files,
)

pytestmark = pytest.mark.usefixtures("qapp")

PROJECT_FILE_NAME = "project.shelfcast"
MODEL_OPTIONS = ["--model", "seasonal_naive", "--horizon", "3"]
TEA_SCOPE = (("item", "Tea"),)
JAM_SCOPE = (("item", "Jam"),)


def run_command(*arguments):
    """Run ``shelfcast run`` with ``arguments``, and return its exit code."""
    return main(["run", *map(str, arguments)])


def run_saved_project(output_directory, *options):
    """Run the project that is saved in ``output_directory`` in place, and return the exit code."""
    return run_command(output_directory / PROJECT_FILE_NAME, "--out", output_directory, *options)


def create_input_directory(path, **files):
    path.mkdir()
    return write_csv_files(path, **files)


def load_plan(output_directory):
    return build_stored_plan(open_project(output_directory / PROJECT_FILE_NAME, Progress()))


def save_plan(plan, output_directory):
    save_project(build_project_state(plan), output_directory / PROJECT_FILE_NAME, Progress())


def save_overrides(output_directory, *overrides):
    save_plan(apply_overrides(load_plan(output_directory), *overrides), output_directory)


def read_report_sheet(output_directory, sheet_name):
    return pd.read_excel(output_directory / "report.xlsx", sheet_name, engine="openpyxl")


def read_report_text(output_directory):
    """Return the text of the PDF, with its whitespace normalised."""
    pages = pypdf.PdfReader(output_directory / "report.pdf").pages
    return " ".join(word for page in pages for word in page.extract_text().split())


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def input_directory(tmp_path):
    """Monthly sales up to December 2023."""
    return create_input_directory(tmp_path / "december", sales=generate_shop_sales())


@pytest.fixture
def output_directory(tmp_path, input_directory):
    """The project and tables of a forecast for January to March 2024."""
    directory = tmp_path / "out"
    assert run_command(input_directory, "--out", directory, *MODEL_OPTIONS) == 0
    return directory


def test_update_over_two_cycles_matches_hand_calculated_values(tmp_path, output_directory, capsys):
    # January's forecast is 302 for tea and 902 for jam; the actuals are 332 and 992.
    promotion = Override(TEA_SCOPE, "2024-01-01", "2024-02-01", "add", 30.2, reason="Promotion")
    shortage = Override(JAM_SCOPE, "2024-01-01", "2024-04-01", "percent", -10, reason="Supply")
    save_overrides(output_directory, promotion, shortage)
    january_directory = create_input_directory(tmp_path / "january", export=generate_shop_sales(25))
    assert run_saved_project(output_directory, "--update", january_directory) == 0
    assert "Not carried forward. Change by +30.2: item Tea" in capsys.readouterr().err

    plan = load_plan(output_directory)
    assert get_values_by_name(plan)["South · Jam"] == pytest.approx([541.8, 542.7, 604])
    by_reason = evaluate_snapshots(plan, Measure.UNITS).summarize_by_column("Reason").set_index("Reason")
    assert by_reason["Value added by overrides"].to_dict() == pytest.approx(
        {"Promotion": 29.8, "Supply": -90.2}
    )

    # February's file holds only that month; the actuals are 334 for tea and 994 for jam.
    march_promotion = Override(TEA_SCOPE, "2024-03-01", "2024-04-01", "set", 400, reason="Promotion")
    save_plan(apply_overrides(plan, march_promotion), output_directory)
    february_sales = generate_shop_sales(26).query("date == '2024-02-01'")
    february_directory = create_input_directory(tmp_path / "february", latest=february_sales)
    assert (
        run_saved_project(output_directory, "--update", february_directory, "--report", "--currency", "$")
        == 0
    )

    plan = load_plan(output_directory)
    by_lead_time = evaluate_snapshots(plan, Measure.REVENUE).summarize_by_column("Periods ahead")
    assert by_lead_time["Actuals"].tolist() == [5624 + 5638, 5638]
    expected_value_added = [2 * 29.8 - 5 * 90.2 - 5 * 90.4, -5 * 90.4]
    assert by_lead_time["Value added by overrides"].tolist() == pytest.approx(expected_value_added)
    assert by_lead_time["Baseline error, %"][1] == pytest.approx(100 * (2 * 30 + 5 * 90) / 5638)

    march_forecast = pd.read_csv(output_directory / "forecast.csv").query("date == '2024-03-01'")
    assert march_forecast.forecast.sum() == pytest.approx(1215.4)
    monthly_revenue = (
        read_report_sheet(output_directory, "Detail").groupby("Begins")["Final forecast revenue"].sum()
    )
    expected_revenue = [5624, 5638, 2 * 400 + 5 * 0.9 * 906, 2 * 308 + 5 * 908, 2 * 310 + 5 * 910]
    assert monthly_revenue.tolist() == pytest.approx(expected_revenue)
    report_text = read_report_text(output_directory)
    assert "we expect $26,465: $11,262 of actuals and $15,203 of forecast" in report_text
    assert "above last year's $25,710" in report_text
    for phrase in ("previous forecast", "Volume", "Track record", "Supply"):
        assert phrase in report_text


def test_run_into_directory_with_overrides_refuses_to_overwrite_project(
    tmp_path, input_directory, output_directory, capsys
):
    assert run_command(input_directory, "--out", output_directory, *MODEL_OPTIONS) == 0
    save_overrides(output_directory, Override(TEA_SCOPE, "2024-01-01", "2024-02-01", "add", 1))
    assert run_command(input_directory, "--out", output_directory, *MODEL_OPTIONS) == 2
    assert "planner's work" in capsys.readouterr().err
    assert load_plan(output_directory).is_adjusted
    # An unmodified copy of the project may be overwritten by the same project.
    for _ in range(2):
        assert run_command(output_directory / PROJECT_FILE_NAME, "--out", tmp_path / "copy") == 0


def test_update_with_actuals_for_new_item_expires_that_item(tmp_path, output_directory):
    plan = load_plan(output_directory)
    chai = NewItem(TEA_SCOPE, column="item", name="Chai", percent=50, start="2024-01-01")
    mate = replace(chai, name="Mate")
    save_plan(
        plan.apply_validated_config(replace(plan.plan_config, new_items=(chai, mate))), output_directory
    )
    sales = generate_shop_sales(25)
    chai_sales = sales.query("date == '2024-01-01' and item == 'Tea'").assign(item="Chai")
    update_directory = create_input_directory(tmp_path / "new", sales=pd.concat([sales, chai_sales]))
    assert run_saved_project(output_directory, "--update", update_directory) == 0

    plan_config = load_plan(output_directory).plan_config
    assert plan_config.new_items == (mate,)
    assert [reason for _, reason in plan_config.expired_decisions] == ["It has sales of its own."]


def test_workbook_by_shop_has_typed_cells_charts_and_frozen_header(output_directory):
    assert run_saved_project(output_directory, "--report", "--report-by", "shop") == 0
    workbook = openpyxl.load_workbook(output_directory / "report.xlsx")
    detail_sheet = workbook["Detail"]
    first_row = {header.value: cell for header, cell in zip(detail_sheet[1], detail_sheet[2], strict=True)}
    assert first_row["Begins"].is_date is True
    assert first_row["Final forecast units"].number_format == "#,##0"
    assert detail_sheet.freeze_panes
    assert len(workbook["Summary"]._charts) == 1
    margins = read_report_sheet(output_directory, "Margin by group").set_index(["shop", "Line"])
    assert margins.loc[("North", "Final forecast"), "Jan 2024"] == 101 * 0.5 + 301 * 2


def test_workbook_over_row_limit_continues_on_next_sheet(output_directory, monkeypatch):
    monkeypatch.setattr(sheet_layout, "MAX_SHEET_ROWS", 9)
    monkeypatch.setattr(sheets_module, "MAX_SHEET_ROWS", 9)
    assert run_saved_project(output_directory, "--report") == 0
    sheets = [read_report_sheet(output_directory, sheet_name) for sheet_name in ("Detail", "Detail 2")]
    assert [len(sheet) for sheet in sheets] == [8, 4]
    assert pd.concat(sheets)["Final forecast units"].sum() == 3624


def test_exports_with_formula_or_markup_in_labels_keep_literal_text(tmp_path):
    replacements = {"Tea": "=6*7", "Jam": "<b>Tea</b>", "North": "<r>x</r>", "South": "Чай"}
    input_directory = create_input_directory(
        tmp_path / "in", sales=generate_shop_sales().replace(replacements)
    )
    output_directory = tmp_path / "out"
    assert run_command(input_directory, "--out", output_directory, *MODEL_OPTIONS) == 0
    override = Override((("shop", "Чай"),), "2024-01-01", "2024-02-01", "add", 1, reason="@x")
    save_overrides(output_directory, override)
    assert run_saved_project(output_directory, "--report", "--report-by", "item") == 0

    workbook = openpyxl.load_workbook(output_directory / "report.xlsx")
    cells = [cell for sheet in workbook for row in sheet for cell in row]
    assert {cell.value for cell in cells} >= {*replacements.values(), "@x"}
    assert [cell for cell in cells if cell.data_type == "f" and "6*7" in cell.value] == []
    report_text = read_report_text(output_directory)
    for label in ("=6*7", "<b>Tea</b>", "Чай"):
        assert label in report_text
    assert set(pd.read_csv(output_directory / "forecast.csv")["item"]) == {"=6*7", "<b>Tea</b>"}
    plan = load_plan(output_directory)
    plan_table = build_long_table(query_plan(plan, None, plan.build_horizon_range()))
    assert b",'=6*7," in encode_spreadsheet_csv(plan_table)


@pytest.mark.parametrize("error_code", [errno.ENOSPC, errno.EACCES], ids=["disk_full", "access_denied"])
def test_run_with_workbook_write_error_preserves_existing_files(
    output_directory, monkeypatch, capsys, error_code
):
    assert run_saved_project(output_directory, "--report") == 0
    original_contents = read_directory_contents(output_directory)
    original_open = Path.open

    def open_with_write_error(path, mode="r", *args, **kwargs):
        if "report.xlsx" in path.name and "r" not in mode:
            raise OSError(error_code, "Simulated write error")
        return original_open(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_with_write_error)
    assert run_saved_project(output_directory, "--report", "--model", "naive") == 2
    assert "report.xlsx: it cannot be written" in capsys.readouterr().err
    assert read_directory_contents(output_directory) == original_contents
