"""The round trip of a workbook, and tables of overrides that were made elsewhere."""

import pytest
import xlsxwriter

from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.readers.source import ParseOptions
from core.ingestion.readers.workbook import read_sheets
from core.pipeline.planning_config import Measure, Override
from core.planning.sales_input import read_sales_input
from core.reporting.sales_input_workbook import write_sales_input
from core.timeseries.calendar import Period
from core.timeseries.hierarchy import Selection
from tests.helpers import apply_overrides, build_plan_from_directory, generate_region_sales, write_csv_files


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "in").mkdir()
    sales = (
        generate_region_sales()
        .rename(columns={"sales": "units"})
        .assign(price=2)
        .replace({"region": {"North": "007", "South": "=1+1"}})
    )
    return build_plan_from_directory(write_csv_files(tmp_path / "in", sales=sales))


def export_and_edit(plan, path, edit_rows, period=Period.MONTH, measure=Measure.UNITS):
    write_sales_input(plan, plan.panel.build_selection_mask(Selection()), period, measure, Progress(), path)
    sheets = {sheet.title: sheet.rows for sheet in read_sheets(path.name, path.read_bytes())}
    edit_rows(next(iter(sheets.values())))
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


def read_file(path, plan):
    return read_sales_input(path, plan, ParseOptions(), Progress())


def test_sorted_and_edited_rows_give_changes_conflicts_and_unmatched_rows(plan, tmp_path):
    def edit_rows(rows):
        rows[1][2:4] = 1200, 1300
        rows[1][-1] = "Tender"
        rows[1:] = [rows[2], ["West", *rows[2][1:]], rows[1]]

    path = export_and_edit(plan, tmp_path / "input.xlsx", edit_rows)
    # The planner has since changed February, which the file changes too, and March, which it does not.
    plan = apply_overrides(plan, Override((), "2026-02-01", "2026-04-01", "percent", 10))
    sales_input = read_file(path, plan)
    assert sales_input.preview[["State", "Row", "Period"]].to_numpy().tolist() == [
        ["No such series", "3", ""],
        ["Conflict", "4", "Feb 2026"],
        ["Change", "4", "Jan 2026"],
    ]
    for accepts_conflicts, february in ((False, 1100), (True, 1300)):
        changed_plan = plan.apply_validated_config(
            sales_input.build_plan_config(plan.plan_config, accepts_conflicts)
        )
        assert changed_plan.values[0, :3].tolist() == pytest.approx([1200, february, 1100])
        assert changed_plan.plan_config.overrides[-1].reason == "Tender"


def test_quarter_in_revenue_sets_its_units(plan, tmp_path):
    def edit_rows(rows):
        rows[2][3] = 3600
        del rows[1]

    sales_input = read_file(
        export_and_edit(plan, tmp_path / "input.xlsx", edit_rows, Period.QUARTER, Measure.REVENUE), plan
    )
    changed_plan = plan.apply_config(sales_input.build_plan_config(plan.plan_config, False))
    assert changed_plan.values[1, 2:7].tolist() == pytest.approx([500, 600, 600, 600, 500])


@pytest.mark.parametrize(
    "text",
    [
        "region,date,forecast\n007,2026-02-01,1100\n",
        "Region;Jan 2026;2026-02-01\n007;;1100\n",
        'region,"Revenue, same dates last year",Feb 2026\n007,24000,2200\n',
        "Feb 2026,Mar 2026\n1650,1500\n",
    ],
)
def test_long_wide_and_total_tables_set_the_same_cell(plan, tmp_path, text):
    sales_input = read_file(write_csv_files(tmp_path, overrides=text) / "overrides.csv", plan)
    assert plan.apply_config(sales_input.build_plan_config(plan.plan_config, False)).values[
        0, :3
    ].tolist() == pytest.approx([1000, 1100, 1000])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region,Jan 2026,Feb 2026\n007,5,+10%\n", "row 2.*Feb 2026.*not a plain number"),
        ("region,Jan 2026,Feb 2026\n007,5,6\n007,,7\n", "row 3.*second number for Feb 2026"),
        ("region,Jan 2026,Feb 2031\n007,5,6\n", "row 2.*outside the forecast"),
        ("code,Jan 2026,Feb 2026\n7,5,6\n", "'code'"),
        ("region,Jan 2026,Fbe 2026\n007,5,6\n", "'Fbe 2026'"),
        ("region,2026 Q2,Jul 2026\n007,5,6\n", "'2026 Q2'"),
        ("region,date,forecast\n007,2026-02-09,5\n", "2026-02-09 does not clearly name one month"),
        ("area,Jan 2026,Feb 2026\nUp,5,6\n", "'area'"),
    ],
)
def test_bad_table_names_its_cell(plan, tmp_path, text, message):
    with pytest.raises(InputError, match=message.replace("'", ".")):
        read_file(write_csv_files(tmp_path, overrides=text) / "overrides.csv", plan)


def test_locked_cell_is_listed_and_the_rest_applies(plan, tmp_path):
    plan = apply_overrides(plan, Override((), "2026-01-01", "2026-02-01", "lock", 1500))
    sales_input = read_file(
        write_csv_files(tmp_path, overrides="region,Jan 2026,Feb 2026\n007,5,6\n") / "overrides.csv", plan
    )
    assert sales_input.preview.State.tolist() == ["Locked", "Change"]
    assert plan.apply_validated_config(sales_input.build_plan_config(plan.plan_config, True)).values[
        0, :2
    ].tolist() == [1000, 6]
