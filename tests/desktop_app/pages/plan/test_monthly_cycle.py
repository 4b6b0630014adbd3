"""Two monthly cycles through clicks and keys. The sales are flat, so that every number can be worked out by hand."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication

from core.common.progress import Progress
from core.pipeline.planning_config import Measure
from core.planning.query import PlanLine, query_plan
from core.storage.project_file import open_project, save_project
from core.timeseries.calendar import Period
from tests.helpers import (
    build_cartesian_product,
    build_plan_from_directory,
    build_project_state,
    build_stored_plan,
    generate_iso_dates,
    write_csv_files,
)

UNITS = {("North", "Tea"): 100, ("North", "Jam"): 300, ("South", "Tea"): 200, ("South", "Jam"): 600}


def generate_sales(start, month_count):
    rows = build_cartesian_product(
        shop=["North", "South"], item=["Tea", "Jam"], date=generate_iso_dates(start, month_count, "MS")
    )
    units = [UNITS[key] for key in zip(rows.shop, rows.item, strict=True)]
    return rows.assign(units=units, price=rows.item.map({"Tea": 2.0, "Jam": 5.0}))


class Planner:
    def __init__(self, controller):
        self.controller, self.qtbot = controller, controller.qtbot
        self.session, self.page = controller.workspace.session, controller.workspace.plan_page
        self.view = self.page.worksheet_tab.view
        self.model = self.view.sheet_model

    def open_tab(self, tab):
        bar = self.page.tab_bar
        self.qtbot.mouseClick(bar, Qt.LeftButton, pos=bar.tabRect(self.page.tabs.indexOf(tab)).center())
        self.controller.wait_until_idle()
        return tab

    def press_key(self, key, modifiers=Qt.NoModifier):
        self.qtbot.keyClick(self.controller.window.focusWidget(), key, modifiers)
        self.controller.wait_until_idle()

    def type_text(self, widget, text, submit=False):
        widget.setFocus()
        widget.selectAll()
        self.qtbot.keyClicks(widget, text)
        if submit:
            self.press_key(Qt.Key_Return)

    def type_date(self, date_edit, text):
        date_edit.set_date(np.datetime64(text))

    def click_button(self, button):
        self.controller.click_button(button)
        self.controller.wait_until_idle()

    def find_row(self, name):
        return self.model.sheet.tree.full_names[self.model.nodes].tolist().index(name)

    def click_cell(self, name, title):
        self.controller.click_item(self.view, self.find_row(name), self.model.titles.index(title))
        self.view.setFocus()

    def click_row_header(self, name):
        header = self.view.verticalHeader()
        position = QPoint(20, header.sectionViewportPosition(self.find_row(name)) + 5)
        self.qtbot.mouseClick(header.viewport(), Qt.LeftButton, pos=position)
        self.controller.wait_until_idle()

    def type_in_cell(self, text):
        # The first key opens the editor, which receives the others.
        self.qtbot.keyClicks(self.view, text[0])
        self.qtbot.keyClicks(self.view.focusWidget(), text[1:])
        self.qtbot.keyClick(self.view.focusWidget(), Qt.Key_Return)
        self.controller.wait_until(lambda: self.view.state() is not self.view.State.EditingState)
        self.controller.wait_until_idle()

    def paste_text(self, text):
        QGuiApplication.clipboard().setText(text)
        self.press_key(Qt.Key_V, Qt.ControlModifier)

    def read_cells(self, name, *titles):
        return [
            self.model.index(self.find_row(name), self.model.titles.index(title)).data() for title in titles
        ]

    def select_in_worksheet(self, name):
        self.open_tab(self.page.worksheet_tab)
        self.view.setFocus()
        self.press_key(Qt.Key_Right, Qt.AltModifier)
        self.click_cell(name, self.model.titles[-1])

    def run_again(self):
        self.controller.click_button(self.page.run_button)
        self.controller.wait_for_result()

    def update_project(self, directory, sales, pick_file):
        directory.mkdir()
        pick_file(write_csv_files(directory, sales=sales))
        self.controller.window.activateWindow()
        self.page.tab_bar.setFocus()
        self.controller.wait_until(self.page.tab_bar.hasFocus)
        self.press_key(Qt.Key_U, Qt.ControlModifier)
        self.controller.wait_for_preview()
        self.controller.finish_wizard()


@pytest.fixture
def worksheet_controller(controller, workspace, tmp_path):
    sales = generate_sales("2023-01-01", 36)
    sales.loc[(sales.shop == "North") & (sales.item == "Tea") & (sales.date == "2025-03-01"), "units"] = 900
    sales.loc[(sales.item == "Jam") & sales.date.isin(["2024-04-01", "2025-06-01"]), "units"] *= 3
    (tmp_path / "in").mkdir()
    plan = build_plan_from_directory(
        write_csv_files(tmp_path / "in", sales=sales), window_count=1, by=("shop", "item")
    )
    controller.window.open_paths(
        [save_project(build_project_state(plan), tmp_path / "plan.shelfcast", Progress())]
    )
    controller.wait_until(lambda: workspace.session.plan)
    controller.window.activateWindow()
    controller.open_page(workspace.plan_page)
    return Planner(controller)


def edit_workbook(path, old_text, new_text):
    """Replace the first ``old_text`` in the first sheet's XML."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet_name = "xl/worksheets/sheet1.xml"
    members[sheet_name] = members[sheet_name].replace(old_text, new_text, 1)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_two_monthly_cycles(worksheet_controller, pick_file, tmp_path):
    page, session, controller = (
        worksheet_controller.page,
        worksheet_controller.session,
        worksheet_controller.controller,
    )
    assert worksheet_controller.read_cells("Total", "Dec 2025", "Jan 2026") == ["1,200", "1,200"]
    assert "This is the backtest" in worksheet_controller.open_tab(page.tracking_tab).summary_label.text()

    # History: the order of March 2025 is real but will recur only in part.
    worksheet_controller.select_in_worksheet("North · Tea")
    tab = worksheet_controller.open_tab(page.history_tab)
    assert tab.table.source_frame[["Actuals", "Found as"]].to_numpy().tolist() == [[900, "Outlier"]]
    controller.click_item(tab.table, 0)
    worksheet_controller.click_button(tab.reject_button)
    worksheet_controller.run_again()
    assert session.plan.values[session.plan.panel.series_names.index("North · Tea"), 2] == 900
    worksheet_controller.type_text(tab.note_edit, "A trade fair")
    worksheet_controller.type_text(tab.amount_edit, "160", submit=True)
    worksheet_controller.run_again()
    worksheet_controller.open_tab(page.worksheet_tab)
    assert worksheet_controller.read_cells("North · Tea", "Mar 2025", "Mar 2026") == ["900", "160"]

    # Events: two past promotions tripled Jam, and the third is in May.
    tab = worksheet_controller.open_tab(page.events_tab)
    rows = "Fair,Jam,2024-04-01,2024-04-30\nFair,Jam,2025-06-01,2025-06-30\nFair,Jam,2026-05-01,2026-05-31\n"
    pick_file(write_csv_files(tmp_path, events=f"Event,item,Start,End\n{rows}") / "events.csv")
    worksheet_controller.click_button(tab.import_button)
    worksheet_controller.run_again()
    worksheet_controller.open_tab(page.worksheet_tab)
    assert worksheet_controller.read_cells("South · Jam", "May 2026", "Jun 2026") == ["1,800", "600"]

    # A model of its own: the mean of the last months has no March peak.
    worksheet_controller.select_in_worksheet("South · Tea")
    tab = worksheet_controller.open_tab(page.model_tab)
    controller.click_item(tab.table, 2)
    worksheet_controller.click_button(tab.pin_button)
    worksheet_controller.open_tab(page.worksheet_tab)
    assert worksheet_controller.model.format_row_title(worksheet_controller.find_row("South · Tea")).endswith(
        "(pinned)"
    )
    assert not session.is_stale

    # The worksheet: a total, a filled range and a pasted block.
    worksheet_controller.click_cell("Total", "Jan 2026")
    worksheet_controller.type_in_cell("+10%")
    assert worksheet_controller.read_cells("South · Jam", "Jan 2026") == ["660"]
    worksheet_controller.click_cell("South · Tea", "Feb 2026")
    worksheet_controller.type_in_cell("250")
    worksheet_controller.click_cell("South · Tea", "Feb 2026")
    for _ in range(3):
        worksheet_controller.press_key(Qt.Key_Right, Qt.ShiftModifier)
    worksheet_controller.press_key(Qt.Key_R, Qt.ControlModifier)
    assert worksheet_controller.read_cells("South · Tea", "Mar 2026", "2026 Q1", "Apr 2026") == [
        "250",
        "720",
        "250",
    ]
    worksheet_controller.type_text(page.worksheet_tab.reason_combo.lineEdit(), "New listing")
    worksheet_controller.click_button(page.worksheet_tab.reason_button)
    assert [override.reason for override in session.plan_config.overrides[1:]] == ["New listing"] * 3

    # Sales input: North's January becomes 330 + 70.
    worksheet_controller.click_cell("North · Jam", "Jan 2026")
    pick_file(tmp_path / "input.xlsx")
    worksheet_controller.click_button(page.worksheet_tab.export_button)
    edit_workbook(tmp_path / "input.xlsx", b"<v>330</v>", b"<v>400</v>")
    worksheet_controller.click_button(page.worksheet_tab.import_button)
    panel = page.worksheet_tab.sales_input_panel
    assert panel.table.source_frame[["State", "Now", "New"]].to_numpy().tolist() == [["Change", 330, 400]]
    worksheet_controller.click_button(panel.apply_button)
    assert worksheet_controller.read_cells("Total", "Jan 2026") == ["1,390"]

    # Life cycle: Chai launches in the North, and Marmalade replaces the South's Jam from September.
    for name, item, start, is_successor in (
        ("North · Tea", "Chai", "2026-01-01", False),
        ("South · Jam", "Marmalade", "2026-09-01", True),
    ):
        worksheet_controller.select_in_worksheet(name)
        tab = worksheet_controller.open_tab(page.items_tab)
        worksheet_controller.type_text(tab.name_edit, item)
        worksheet_controller.type_date(tab.start_date_edit, start)
        if is_successor:
            worksheet_controller.qtbot.keyClick(tab.successor_check_box, Qt.Key_Space)
        worksheet_controller.click_button(tab.add_button)
    worksheet_controller.select_in_worksheet("Total")
    assert worksheet_controller.read_cells("South · Marmalade", "Aug 2026", "Sep 2026") == ["0", "600"]
    assert worksheet_controller.read_cells("Total", "Aug 2026", "Sep 2026") == ["1,300", "1,300"]

    # A price rise of 25% with an elasticity of -1 sells a fifth less, for the same revenue.
    worksheet_controller.select_in_worksheet("North · Jam")
    tab = worksheet_controller.open_tab(page.scenarios_tab)
    worksheet_controller.type_text(tab.elasticity_edit, "-1", submit=True)
    worksheet_controller.type_date(tab.change_form.start_date_edit, "2026-10-01")
    worksheet_controller.type_text(tab.change_form.amount_edit, "+25%", submit=True)
    controller.wait_for_result()
    assert tab.comparison_table.source_frame["Revenue, %"].tolist() == pytest.approx([0, 0], abs=1e-4)
    worksheet_controller.click_button(tab.adopt_button)
    assert session.plan.adjusted_forecast.effects[
        id(*session.plan_config.adopted_scenarios)
    ] == pytest.approx(0, abs=0.01)
    worksheet_controller.open_tab(page.worksheet_tab)
    assert worksheet_controller.read_cells("North · Jam", "Sep 2026", "Oct 2026") == ["300", "240"]

    # The first update: January was as usual, and Chai sold nothing.
    worksheet_controller.update_project(tmp_path / "january", generate_sales("2026-01-01", 1), pick_file)
    tab = page.review_tab
    assert tab.isVisible()
    assert tab.table.source_frame[["Series", "At stake", "Why"]].to_numpy().tolist() == [
        ["North · Jam", 500, "Sold -25% on the previous forecast"],
        ["North · Chai", 220, "The launch sold nothing"],
    ]
    controller.click_item(tab.table, 0, 1)
    worksheet_controller.type_text(tab.note_edit, "The order slipped")
    worksheet_controller.click_button(tab.reviewed_button)
    assert tab.summary_label.text().startswith("1 of 2 reviewed")
    assert page.selection_label.text() == "North · Chai"
    controller.select_option(page, "Class", "Class A")
    controller.wait_until_idle()
    assert tab.table.source_frame.Series.tolist() == ["North · Jam"]
    worksheet_controller.open_tab(page.items_tab)
    assert page.series_panel.tree_view.frame_model.frame.Name.tolist() == [
        "Total",
        "North · Jam",
        "South · Jam",
    ]
    controller.select_option(page, "Class", "All classes")

    # The second update: the South's Tea sold 250 in February, as was planned.
    february = generate_sales("2026-02-01", 1).replace({"units": {200: 250}})
    worksheet_controller.update_project(tmp_path / "february", february, pick_file)
    tab = worksheet_controller.open_tab(page.tracking_tab)
    table = tab.value_added_table
    controller.select_option(tab, "Track by", "By series")
    controller.wait_until_idle()
    assert table.source_frame.set_index("Series").at["South · Tea", "Overrides'\nvalue added"] == 2 * 50 - 20
    controller.click_item(table, table.source_frame.Series.tolist().index("South · Tea"))
    table.setFocus()
    worksheet_controller.press_key(Qt.Key_Return)
    np.testing.assert_array_equal(table.source_frame["Jan 2026"], [220, np.nan, np.nan, 200])

    plan_config = session.plan_config
    assert [mark.note for mark in plan_config.review_marks] == ["The order slipped"]
    assert [correction.note for correction in plan_config.history_corrections] == ["A trade fair"]
    saved_plan = build_stored_plan(
        open_project(save_project(session.project_state, tmp_path / "end.shelfcast", Progress()), Progress())
    )
    np.testing.assert_array_equal(saved_plan.values, session.plan.values)
    values = pd.DataFrame(
        saved_plan.values, saved_plan.panel.series_names, generate_iso_dates("2026-03-01", 12, "MS")
    )
    assert values.loc["North · Tea", "2026-03-01"] == 160
    assert values.loc["North · Jam", ["2026-05-01", "2026-10-01"]].tolist() == pytest.approx([900, 240])
    revenue = query_plan(
        saved_plan, None, saved_plan.build_date_ranges(Period.MONTH), [PlanLine.FINAL], Measure.REVENUE
    )
    assert revenue[PlanLine.FINAL][values.index.get_loc("North · Jam"), 7] == pytest.approx(1500)


def test_paste_skips_subtotals_and_is_undone_in_one_step(worksheet_controller):
    worksheet_controller.select_in_worksheet("Total")
    first_name, second_name = worksheet_controller.model.sheet.tree.full_names[
        worksheet_controller.model.nodes[2:4]
    ]
    worksheet_controller.click_cell(first_name, "Mar 2026")
    worksheet_controller.paste_text("11\t12\r\n21\t\r\n")
    assert worksheet_controller.read_cells(first_name, "Mar 2026", "Apr 2026") == ["11", "12"]
    assert worksheet_controller.read_cells(second_name, "Mar 2026") == ["21"]
    worksheet_controller.press_key(Qt.Key_Right, Qt.ShiftModifier)
    worksheet_controller.press_key(Qt.Key_Right, Qt.ShiftModifier)
    worksheet_controller.press_key(Qt.Key_C, Qt.ControlModifier)
    assert QGuiApplication.clipboard().text() == "11\t12\n"
    worksheet_controller.press_key(Qt.Key_Z, Qt.ControlModifier)
    assert not worksheet_controller.session.plan_config.overrides


@pytest.mark.parametrize(
    ("title", "text", "message"),
    [
        ("Jan 2026", "5\tabc", "Total, Feb 2026: “abc” is not a number"),
        ("Dec 2025", "5\t6", "Total, Dec 2025: only a future"),
        ("Jan 2026", "5\t-6", "2026-02-01 to 2026-02-28. It would make sales negative"),
        ("Dec 2026", "5\t6", "only 1 and 1 remain"),
    ],
)
def test_bad_paste_changes_nothing_and_names_the_cell(worksheet_controller, title, text, message):
    worksheet_controller.click_cell("Total", title)
    worksheet_controller.paste_text(text)
    assert message in worksheet_controller.page.worksheet_tab.problem_banner.text()
    assert not worksheet_controller.session.undo_stack


def test_groups_open_sort_and_filter_and_share_the_selection(worksheet_controller):
    worksheet_controller.click_cell("Total", "Jan 2026")
    worksheet_controller.press_key(Qt.Key_Left, Qt.AltModifier)
    worksheet_controller.click_row_header("South")
    assert worksheet_controller.page.selection_label.text() == "South"
    worksheet_controller.click_cell("South · Tea", "Jan 2026")
    worksheet_controller.press_key(Qt.Key_Down, Qt.AltModifier)
    names = worksheet_controller.model.sheet.tree.full_names
    assert names[worksheet_controller.model.nodes].tolist() == [
        "Total",
        "South",
        "South · Jam",
        "South · Tea",
        "North",
    ]
    worksheet_controller.type_in_cell("5000")
    assert worksheet_controller.find_row("South · Tea") == 3
    worksheet_controller.click_cell("South", "2026 Q1")
    worksheet_controller.press_key(Qt.Key_Delete)
    assert worksheet_controller.read_cells("South · Tea", "Jan 2026") == ["200"]
    worksheet_controller.type_text(worksheet_controller.page.worksheet_tab.search_edit, "tea")
    worksheet_controller.controller.wait_until_idle()
    assert names[worksheet_controller.model.nodes].tolist() == ["Total", "South · Tea", "North · Tea"]


def test_refused_entry_keeps_the_cursor_and_says_why(worksheet_controller):
    worksheet_controller.click_cell("Total", "Jan 2026")
    worksheet_controller.type_in_cell("abc")
    assert "is not a number" in worksheet_controller.page.worksheet_tab.problem_banner.text()
    assert worksheet_controller.view.currentIndex().row() == 0
