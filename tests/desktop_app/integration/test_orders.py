import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from core.ingestion.config import FileRole, InventoryField
from core.ingestion.readers.workbook import read_sheets
from desktop_app.cli.main import main
from tests.helpers import generate_weekly_sales, write_csv_files

STOCK = "item,on hand\nTea,250\nJam,0\nOil,5000\n"
PARAMETERS = "item,supplier,unit cost,pack size\nTea,Acme,2,1\nJam,=Best,3,12\nOil,Acme,1,1\n"


@pytest.fixture
def input_directory(tmp_path):
    (tmp_path / "in").mkdir()
    write_csv_files(
        tmp_path, stock=STOCK, terms=PARAMETERS, due="item,due_date,quantity\nTea,2025-01-13,20\n"
    )
    return write_csv_files(tmp_path / "in", sales=generate_weekly_sales())


def run_command(path, output_directory, *options):
    return main(
        ["run", str(path), "--out", str(output_directory), "--model", "seasonal_naive", *map(str, options)]
    )


def test_run_command_writes_orders_and_extends_a_projects_horizon(input_directory, tmp_path, capsys):
    output_directory = tmp_path / "out"
    files = (
        "--stock",
        tmp_path / "stock.csv",
        "--open-orders",
        tmp_path / "due.csv",
        "--item-parameters",
        tmp_path / "terms.csv",
    )
    assert (
        run_command(input_directory, output_directory, *files, "--lead-time", 2, "--service-level", 0.5) == 0
    )
    assert "a cycle service level of 50%" in capsys.readouterr().out
    orders = pd.read_csv(output_directory / "orders.csv", index_col="item")
    assert orders["quantity"].to_dict() == {"Tea": 30, "Jam": 48, "Oil": 0}

    options = "--lead-time", "140 days", "--shortages", "backorder"
    assert run_command(output_directory / "project.shelfcast", output_directory, *options) == 0
    assert pd.read_csv(output_directory / "orders.csv", index_col="item").at["Tea", "quantity"] == 2100 - 270
    assert pd.read_csv(output_directory / "forecast.csv")["date"].nunique() == 21

    assert run_command(input_directory, output_directory) == 0
    assert not (output_directory / "orders.csv").exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ((), "Orders need a lead time"),
        (("--lead-time", "soon"), "Lead time: “soon” is not a number."),
        (("--lead-time", 1, "--holding-cost", 1), "must be given together"),
        (("--lead-time", 1, "--holding-cost", 1, "--service-level", 0.9), "but not both"),
    ],
)
def test_incomplete_order_options_exit_with_the_cause(
    input_directory, tmp_path, capsys, options, expected_message
):
    assert run_command(input_directory, tmp_path / "out", "--stock", tmp_path / "stock.csv", *options) == 2
    assert expected_message in capsys.readouterr().err


def test_wizard_maps_a_stock_column_that_has_no_known_name(controller, workspace, input_directory):
    write_csv_files(input_directory, levels="item,a,b\nTea,1,250\nJam,2,0\nOil,3,5000\n")
    controller.drop_path(input_directory)
    wizard = workspace.wizard
    controller.select_option(wizard, "levels.csv", "Stock on hand")
    assert not controller.wait_for_preview().dataset.inventory
    wizard.tabs.setCurrentIndex(2)
    controller.select_option(wizard, "levels.csv: On hand", "b")
    (table,) = controller.wait_for_preview().dataset.inventory
    assert table.values["on_hand"].tolist() == [250, 0, 5000]


def test_planner_loads_stock_edits_places_and_exports_orders(
    controller, workspace, qtbot, input_directory, pick_file, tmp_path
):
    controller.drop_path(input_directory)
    controller.finish_wizard()
    page = workspace.orders_page
    controller.open_page(page)
    pick_file(tmp_path / "stock.csv")
    controller.click_button(page.load_stock_button)
    controller.wait_until_idle()

    def type_setting(field, text):
        edit = page.parameters_form.edits[field]
        assert edit.isVisible()
        edit.selectAll()
        qtbot.keyClicks(edit, text)
        qtbot.keyClick(edit, Qt.Key_Return)
        controller.wait_for_result()

    type_setting(InventoryField.LEAD_TIME, "2 weeks")
    type_setting(InventoryField.SERVICE_LEVEL, "50%")
    pick_file(tmp_path / "terms.csv")
    page.load_actions[FileRole.ITEM_PARAMETERS].trigger()
    controller.wait_until_idle()
    frame = page.worklist.source_frame
    assert frame[["Item", "Order"]].to_numpy().tolist() == [
        ["=Best", 48],
        ["Jam", 48],
        ["Acme", 50],
        ["Tea", 50],
    ]

    controller.click_item(page.worklist, 3)
    qtbot.keyClick(page.worklist, "7")
    editor = page.worklist.findChild(QLineEdit)
    qtbot.keyClick(editor, "5")
    qtbot.keyClick(editor, Qt.Key_Return)
    controller.wait_until(lambda: page.worklist.source_frame["Value"].tolist() == [144, 144, 150, 150])
    controller.click_button(page.place_all_button)
    controller.wait_until_idle()
    assert page.worklist.source_frame["Status"].tolist() == ["", "Placed", "", "Placed"]

    pick_file(tmp_path / "sent.xlsx")
    page.workbook_action.trigger()
    controller.wait_until_idle()
    sheets = read_sheets("sent.xlsx", (tmp_path / "sent.xlsx").read_bytes())
    assert [sheet.title for sheet in sheets] == ["Summary", "Best", "Acme"]
    pick_file(tmp_path)
    page.csv_action.trigger()
    controller.wait_until_idle()
    assert pd.read_csv(tmp_path / "Order 2025-01-06 Best.csv").iloc[0].tolist() == [
        "'=Best", "Jam", "2025-01-20", 48, 4, 3, 144,
    ]  # fmt: skip

    page.item_tabs.setCurrentWidget(page.parameters_form)
    type_setting(InventoryField.LEAD_TIME, "30")
    assert workspace.session.dataset.horizon == 31
    assert page.orders.is_planned.all()
    for index in range(page.tabs.count()):
        page.tabs.setCurrentIndex(index)
        controller.wait_until_idle()
    assert "met 100.0% of demand" in page.evidence_tab.summary_label.text()
