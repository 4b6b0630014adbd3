"""The report files and the project as finance receives them."""

import json
import shutil
import stat
import subprocess
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pypdf
import pytest
from PySide6.QtGui import QImage

from core.common.progress import Progress
from core.reporting.report import sheet_tables
from core.storage.project_file import open_project
from desktop_app.cli.main import main
from tests.helpers import generate_region_sales, generate_shop_sales, write_csv_files

pytestmark = pytest.mark.usefixtures("qapp")

BUDGET = generate_region_sales(start="2026-01-01", month_count=12).rename(columns={"sales": "budget"})


def run_command(path, output_directory, *options):
    return main(
        ["run", str(path), "--out", str(output_directory), "--model", "seasonal_naive", *map(str, options)]
    )


def read_pdf_pages(output_directory):
    return [
        " ".join(page.extract_text().split())
        for page in pypdf.PdfReader(output_directory / "report.pdf").pages
    ]


def read_all_text(output_directory):
    texts = read_pdf_pages(output_directory)
    for name in ("project.shelfcast", "report.xlsx"):
        with zipfile.ZipFile(output_directory / name) as archive:
            texts += [archive.read(member).decode(errors="ignore") for member in archive.namelist()]
    return " ".join(texts)


@pytest.fixture
def shop_report(tmp_path):
    """Half a year of actuals, and a budget that lacks one shop."""
    sales = generate_shop_sales(30)
    budget = sales.query("shop == 'North' and item == 'Tea' and date < '2023'")[["date", "shop"]]
    budget = budget.assign(date=budget.date.str.replace("2022", "2024"), budget=1800.55)
    write_csv_files(tmp_path, sales=sales, budget=budget)
    options = "--report", "--budget-file", tmp_path / "budget.csv", "--currency", "EUR"
    assert run_command(tmp_path / "sales.csv", tmp_path / "out", *options) == 0
    return tmp_path / "out"


def test_workbook_has_formulas_a_table_passing_checks_and_print_settings(shop_report):
    formulas = openpyxl.load_workbook(shop_report / "report.xlsx")
    values = openpyxl.load_workbook(shop_report / "report.xlsx", data_only=True)
    year_row = next(row for row in formulas["Summary"] if row[0].value == "2024")
    assert year_row[1].value.startswith("=SUM(")
    expected_revenue = generate_shop_sales(30).query("date >= '2024'").eval("units * price").sum()
    assert values["Summary"][year_row[1].coordinate].value == expected_revenue
    assert list(formulas["Detail"].tables) == ["Detail"]
    assert [row[4].value for row in values["Checks"] if row[4].value] == ["Result", *["OK"] * 4]
    assert all(sheet.sheet_properties.pageSetUpPr.fitToPage for sheet in formulas)


def test_pdf_shows_the_workbooks_figures(shop_report):
    values = openpyxl.load_workbook(shop_report / "report.xlsx", data_only=True)["Summary"]
    rows = {row[0]: row for row in reversed(list(values.values))}
    text = " ".join(read_pdf_pages(shop_report))
    for label in ("Jul 2024", "Year to go", "2024"):
        numbers = " ".join("–" if value is None else f"{value:,.0f}" for value in rows[label][1:6])
        assert f"{label} {numbers}" in text
    assert "has no budget, and is left out of that comparison: South" in read_pdf_pages(shop_report)[0]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_recalculation_changes_no_cell(shop_report, tmp_path):
    # openpyxl drops the stored values, so LibreOffice has to calculate them.
    openpyxl.load_workbook(shop_report / "report.xlsx").save(tmp_path / "bare.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        "calculated",
        "bare.xlsx",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    calculated = openpyxl.load_workbook(tmp_path / "calculated/bare.xlsx", data_only=True)
    for sheet in openpyxl.load_workbook(shop_report / "report.xlsx", data_only=True):
        for cell in (
            cell for row in sheet for cell in row if cell.data_type == "n" and cell.value is not None
        ):
            assert calculated[sheet.title][cell.coordinate].value == pytest.approx(cell.value, abs=1e-6)


def test_detail_of_a_large_panel_is_summed_unless_full_detail_is_requested(shop_report, monkeypatch):
    monkeypatch.setattr(sheet_tables, "MAX_DETAIL_CELLS", 600)
    details = []
    for choice in ("auto", "full"):
        assert run_command(shop_report / "project.shelfcast", shop_report, "--report-detail", choice) == 0
        details.append(pd.read_excel(shop_report / "report.xlsx", "Detail", engine="openpyxl"))
    assert [len(detail) for detail in details] == [2 * 18, 4 * 18]
    assert details[0]["Final forecast revenue"].sum() == details[1]["Final forecast revenue"].sum()


def test_report_carries_its_title_company_logo_and_paper(shop_report, tmp_path):
    logo = QImage(40, 20, QImage.Format.Format_RGB32)
    logo.fill(0xFF0000)
    logo.save(str(tmp_path / "logo.png"))
    options = "--report-title", "Q2 review", "--company", "Tea & Co", "--logo", tmp_path / "logo.png"
    assert run_command(shop_report / "project.shelfcast", shop_report, *options, "--paper", "letter") == 0
    page = pypdf.PdfReader(shop_report / "report.pdf").pages[0]
    assert (page.mediabox.width, page.mediabox.height, len(page.images)) == (612, 792, 1)
    assert "Tea & Co Q2 review As of 30 June 2024 · Revenue in EUR" in read_pdf_pages(shop_report)[0]


@pytest.mark.parametrize("option", [("--only", "region=North"), ("--exclude", "customer=SecretCo,Hidden")])
def test_filtered_outputs_hold_no_other_name_amount_or_path(tmp_path, option):
    sales = generate_region_sales(south=777).rename(columns={"sales": "units"})
    sales["customer"] = ["Acme", "SecretCo"] * 23 + ["Acme", "SECRETCO"]
    prices = sales[["month", "region"]].assign(price=np.arange(48) % 2 * 1000 + np.arange(48) + 0.5)
    input_directory = tmp_path / "private/deep/in"
    input_directory.mkdir(parents=True)
    write_csv_files(input_directory, sales=sales, prices=prices)
    write_csv_files(tmp_path, budget=BUDGET.assign(budget=20_000))
    assert (
        run_command(
            input_directory, tmp_path / "out", "--report", "--budget-file", tmp_path / "budget.csv", *option
        )
        == 0
    )

    text = read_all_text(tmp_path / "out").lower()
    for secret in ("south", "secretco", "private", tmp_path.name.lower(), str(24 * 777), str(24 * 1777)):
        assert secret not in text
    dataset = open_project(tmp_path / "out/project.shelfcast", Progress()).dataset
    assert max(np.nanmax(covariate.values) for covariate in dataset.panel.covariates) < 1000

    january = sales[-2:].assign(month="2026-01-01")
    (tmp_path / "new").mkdir()
    write_csv_files(tmp_path / "new", january=january)
    assert (
        run_command(tmp_path / "out/project.shelfcast", tmp_path / "out", "--update", tmp_path / "new") == 0
    )
    assert open_project(tmp_path / "out/project.shelfcast", Progress()).dataset.panel.values.shape == (1, 25)


def test_project_that_is_moved_with_its_files_still_finds_them(tmp_path):
    (tmp_path / "a/data").mkdir(parents=True)
    write_csv_files(tmp_path / "a/data", sales=generate_region_sales())
    assert run_command(tmp_path / "a/data/sales.csv", tmp_path / "a/out") == 0
    with zipfile.ZipFile(tmp_path / "a/out/project.shelfcast") as archive:
        assert (
            json.loads(archive.read("project.json"))["dataset"]["files"][0]["relative"] == "../data/sales.csv"
        )
    (tmp_path / "a").rename(tmp_path / "b")
    state = open_project(tmp_path / "b/out/project.shelfcast", Progress())
    assert state.dataset.source_paths == (tmp_path / "b/data/sales.csv",)


def test_second_run_refreshes_the_reports_and_keeps_the_budget(tmp_path, capsys):
    write_csv_files(tmp_path, sales=generate_region_sales(), more=generate_region_sales(2000), budget=BUDGET)
    write_csv_files(tmp_path, other=generate_shop_sales())
    assert (
        run_command(
            tmp_path / "sales.csv", tmp_path / "out", "--report", "--budget-file", tmp_path / "budget.csv"
        )
        == 0
    )
    assert run_command(tmp_path / "more.csv", tmp_path / "out") == 0
    assert "66.7% above the budget of 18,000" in read_pdf_pages(tmp_path / "out")[0]
    assert run_command(tmp_path / "other.csv", tmp_path / "out") == 2
    assert "a budget for other data" in capsys.readouterr().err


def test_saving_keeps_the_mode_and_writes_through_a_link(tmp_path):
    write_csv_files(tmp_path, sales=generate_region_sales(), target="old")
    (tmp_path / "target.csv").chmod(0o600)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/forecast.csv").symlink_to(tmp_path / "target.csv")
    assert run_command(tmp_path / "sales.csv", tmp_path / "out") == 0
    assert (tmp_path / "out/forecast.csv").is_symlink()
    assert len(pd.read_csv(tmp_path / "target.csv")) == 24
    assert stat.S_IMODE((tmp_path / "target.csv").stat().st_mode) == 0o600


def test_update_with_a_late_row_shows_old_and_new_and_waits_for_a_choice(tmp_path, capsys):
    late_rows = generate_region_sales(40, start="2025-12-01", month_count=2).drop(index=1)
    write_csv_files(tmp_path, sales=generate_region_sales(), late=late_rows)
    assert run_command(tmp_path / "sales.csv", tmp_path / "out") == 0
    arguments = tmp_path / "out/project.shelfcast", tmp_path / "out", "--update", tmp_path / "late.csv"
    assert run_command(*arguments) == 2
    assert (
        "--restated add  (Add them, as late rows. It changes 1 closed figure. Sales from 1,000 to 1,040.)"
        in (capsys.readouterr().err)
    )
    assert run_command(*arguments, "--restated", "add") == 0
    assert open_project(arguments[0], Progress()).dataset.panel.values[0, 23] == 1040


def test_overrides_option_stops_at_an_unmatched_row_until_told_to_continue(tmp_path, capsys):
    write_csv_files(
        tmp_path, sales=generate_region_sales(), overrides="region,Jan 2026\nNorth,1234\nWest,5\n"
    )
    arguments = tmp_path / "sales.csv", tmp_path / "out", "--overrides", tmp_path / "overrides.csv"
    assert run_command(*arguments) == 2
    assert "West" in capsys.readouterr().err
    assert run_command(*arguments, "--conflicts", "plan") == 0
    assert pd.read_csv(tmp_path / "out/forecast.csv").forecast[:2].tolist() == [1234, 1000]
