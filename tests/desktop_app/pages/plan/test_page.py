"""Editing, exporting, updating and saving a plan through the window."""

import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QPushButton

from core.common.progress import Progress
from core.pipeline.planning_config import FinanceConfig
from core.planning.query import PlanLine
from core.storage.project_file import open_project, save_project
from core.timeseries.fiscal_calendar import FiscalCalendar
from desktop_app.shell.document import StandardButton
from desktop_app.shell.main_window import MainWindow
from desktop_app.state.autosave import find_orphaned_autosaves
from tests.helpers import (
    build_plan_from_directory,
    build_project_state,
    build_stored_plan,
    generate_shop_sales,
    write_csv_files,
)


@pytest.fixture
def project_path(tmp_path):
    """A saved project with 24 months of history and a horizon of 3 months."""
    rows = generate_shop_sales(27)
    is_future = rows.date >= "2024"
    write_csv_files(tmp_path, sales=rows[~is_future], future=rows[is_future].drop(columns="units"))
    project_state = build_project_state(build_plan_from_directory(tmp_path))
    return save_project(project_state, tmp_path / "plan.shelfcast", Progress())


@pytest.fixture
def page(controller, workspace, project_path):
    controller.window.open_paths([project_path])
    controller.wait_until(lambda: workspace.session.plan)
    controller.window.activateWindow()
    controller.open_page(workspace.plan_page)
    select_tab(controller, workspace.plan_page, workspace.plan_page.worksheet_tab)
    return workspace.plan_page


def get_row_texts(page, line=PlanLine.FINAL):
    """Return the total's future months."""
    model = page.worksheet_tab.view.sheet_model
    return [model.index(model.lines.index(line), column).data() for column in list_future_columns(model)]


def list_future_columns(model):
    return [
        column
        for column, is_future in enumerate(model.is_future)
        if is_future and not model.is_subtotal[column]
    ]


def click_final_cell(controller, page, period_index):
    view = page.worksheet_tab.view
    model = view.sheet_model
    controller.click_item(view, model.lines.index(PlanLine.FINAL), list_future_columns(model)[period_index])
    view.setFocus()


def show_line(controller, page, line):
    page.worksheet_tab.line_actions[line].trigger()
    controller.wait_until_idle()


def submit_override(controller, page, period_index, text):
    """Type ``text`` in the cell of ``period_index``, and wait until it is applied or rejected."""
    grid = page.worksheet_tab.view
    session = controller.workspace.session
    click_final_cell(controller, page, period_index)
    # The first key opens the cell's editor, which receives the remaining keys.
    controller.qtbot.keyClicks(grid, text[0])
    controller.qtbot.keyClicks(grid.focusWidget(), text[1:])
    previous_config = session.plan_config
    controller.qtbot.keyClick(grid.focusWidget(), Qt.Key_Return)
    controller.wait_until(
        lambda: session.plan_config is not previous_config or page.worksheet_tab.problem_banner.text()
    )
    controller.wait_until_idle()


def press_shortcut(controller, key, modifiers=Qt.ControlModifier):
    controller.qtbot.keyClick(controller.window.focusWidget() or controller.window, key, modifiers)
    controller.wait_until_idle()


def select_tab(controller, page, tab):
    tab_bar = page.tab_bar
    tab_center = tab_bar.tabRect(page.tabs.indexOf(tab)).center()
    controller.qtbot.mouseClick(tab_bar, Qt.LeftButton, pos=tab_center)
    controller.wait_until_idle()


def test_grid_after_edit_lock_paste_undo_and_removal_shows_current_values(controller, page):
    controller.qtbot.keyClicks(page.worksheet_tab.reason_combo.lineEdit(), "Fair")
    submit_override(controller, page, 0, "+50%")
    click_final_cell(controller, page, 0)
    press_shortcut(controller, Qt.Key_L)
    show_line(controller, page, PlanLine.BASELINE)
    controller.wait_until_idle()
    assert get_row_texts(page) == ["[1,806]", "1,208", "1,212"]
    assert get_row_texts(page, PlanLine.BASELINE)[0] == "1,204"

    submit_override(controller, page, 0, "5")
    assert "locked" in page.worksheet_tab.problem_banner.text()

    click_final_cell(controller, page, 1)
    QGuiApplication.clipboard().setText("1,000\t2,000\r\n")
    press_shortcut(controller, Qt.Key_V)
    assert get_row_texts(page) == ["[1,806]", "1,000", "2,000"]

    press_shortcut(controller, Qt.Key_Z)
    assert get_row_texts(page) == ["[1,806]", "1,208", "1,212"]

    press_shortcut(controller, Qt.Key_Z, Qt.ControlModifier | Qt.ShiftModifier)
    select_tab(controller, page, page.overrides_tab)
    assert page.overrides_tab.audit_log_table.frame_model.frame.Reason.tolist() == ["Fair"] * 4

    controller.click_item(page.overrides_tab.overrides_table, 3)
    controller.click_button(page.overrides_tab.remove_button)
    select_tab(controller, page, page.worksheet_tab)
    assert get_row_texts(page) == ["[1,806]", "1,000", "1,212"]


def test_exported_table_after_revenue_override_matches_grid(controller, workspace, page, pick_file, tmp_path):
    controller.select_option(page, "Show", "Revenue")
    controller.wait_until_idle()
    submit_override(controller, page, 1, "12345")
    grid_texts = get_row_texts(page)
    assert grid_texts[1] == "12,345"

    export_page = workspace.export_page
    controller.open_page(export_page)
    assert len(export_page.pdf_preview.page_labels) >= 2

    controller.click_item(export_page.file_list, export_page.file_names.index("plan.csv"))
    controller.select_option(export_page, "Level", "Total")
    controller.select_option(export_page, "Measure", "Revenue")
    controller.select_option(export_page, "Shape", "Wide")
    output_path = tmp_path / "table.csv"
    pick_file(output_path)
    controller.click_button(export_page.save_button)
    controller.wait_until(export_page.message_banner.text)
    exported_values = pd.read_csv(output_path).iloc[0]
    assert [f"{value:,.0f}" for value in exported_values] == grid_texts


def test_tabs_after_adding_scenario_new_item_and_budget_show_all_three(
    controller, workspace, page, pick_file, tmp_path
):
    scenarios_tab = page.scenarios_tab
    select_tab(controller, page, scenarios_tab)
    controller.select_option(page, "What to change", "price")
    controller.qtbot.keyClicks(scenarios_tab.change_form.amount_edit, "+10%")
    controller.click_button(scenarios_tab.add_button)
    controller.wait_until(lambda: "does not respond" in scenarios_tab.warning_banner.text())
    comparison = scenarios_tab.comparison_table.frame_model.frame
    assert comparison["Revenue, %"].tolist() == pytest.approx([0, 10])

    select_tab(controller, page, page.items_tab)
    controller.click_item(page.series_panel.tree_view, 1)
    controller.qtbot.keyClicks(page.items_tab.name_edit, "Chai")
    controller.click_button(page.items_tab.add_button)
    assert any("Chai" in name for name in workspace.session.plan.panel.series_names)

    select_tab(controller, page, page.finance_tab)
    write_csv_files(tmp_path, budget="Month,Budget units\n2024-01,910\n2024-02,920\n2024-03,930\n")
    pick_file(tmp_path / "budget.csv")
    controller.click_button(page.finance_tab.load_budget_button)
    controller.wait_until_idle()
    select_tab(controller, page, page.worksheet_tab)
    show_line(controller, page, PlanLine.BUDGET)
    show_line(controller, page, PlanLine.BUDGET_VARIANCE)
    assert get_row_texts(page, PlanLine.BUDGET) == ["910", "920", "930"]
    variance = float(get_row_texts(page, PlanLine.BUDGET_VARIANCE)[0].replace(",", ""))
    assert variance == pytest.approx(workspace.session.plan.values[:, 0].sum() - 910)


def test_finance_tab_after_editing_fields_updates_finance_config(controller, workspace, page):
    select_tab(controller, page, page.finance_tab)
    controller.select_option(page, "Cost of a unit", "None")
    controller.select_option(page, "Price of a unit", "cost")
    controller.qtbot.keyClicks(page.finance_tab.currency_edit, "EUR")
    controller.qtbot.keyClick(page.finance_tab.currency_edit, Qt.Key_Return)
    controller.select_option(page, "The year begins in", "April")
    controller.select_option(page, "Its months are", "4-4-5 weeks")
    controller.select_option(page, "Weeks begin on", "Monday")

    assert workspace.session.plan_config.finance == FinanceConfig(
        price_column="cost",
        cost_column="",
        currency="EUR",
        fiscal_calendar=FiscalCalendar(first_month=4, week_pattern="4-4-5", week_start=0),
    )


def test_tracking_tab_after_update_shows_accuracy_and_expired_override(controller, page, pick_file, tmp_path):
    submit_override(controller, page, 0, "1324")
    update_directory = tmp_path / "new"
    update_directory.mkdir()
    write_csv_files(update_directory, sales=generate_shop_sales(25))
    pick_file(update_directory)

    press_shortcut(controller, Qt.Key_U)
    controller.wait_for_preview()
    controller.finish_wizard()

    select_tab(controller, page, page.tracking_tab)
    summary = page.tracking_tab.summary_label.text()
    assert "9.1% for the baseline forecast and 0.0% for the final" in summary
    assert page.tracking_tab.expired_table.frame_model.frame.Why.tolist() == ["Its dates have passed."]


def test_close_with_unsaved_override_prompts_and_saves(controller, page, project_path, save_prompt):
    assert not controller.window.isWindowModified()
    submit_override(controller, page, 0, "2408")

    save_prompt.response = StandardButton.Cancel
    assert not controller.window.close()
    assert controller.window.isWindowModified()

    save_prompt.response = StandardButton.Save
    controller.window.close()
    controller.wait_until(controller.window.isHidden)
    saved_plan = build_stored_plan(open_project(project_path, Progress()))
    assert saved_plan.values[:, 0].sum() == pytest.approx(2408)
    assert save_prompt.call_count == 2
    assert find_orphaned_autosaves() == []


def test_save_with_externally_modified_file_does_not_overwrite_it(controller, workspace, page, project_path):
    submit_override(controller, page, 0, "2408")
    external_state = open_project(project_path, Progress())
    expected_bytes = save_project(external_state, project_path, Progress()).read_bytes()

    press_shortcut(controller, Qt.Key_S)

    assert "changed elsewhere" in workspace.problem_banner.text()
    assert project_path.read_bytes() == expected_bytes


def test_recovery_with_orphaned_autosave_restores_unsaved_override(controller, workspace, page, qtbot):
    submit_override(controller, page, 0, "2408")
    controller.wait_until(workspace.document.autosave.path.exists)
    assert not find_orphaned_autosaves()

    # Releasing the lock without deleting the autosave simulates a crash.
    workspace.document.autosave.release_lock()
    new_window = MainWindow()
    qtbot.addWidget(new_window)
    new_window.show()
    controller.click_button(new_window.findChild(QPushButton, "recover"))
    controller.wait_until(lambda: new_window.workspace and new_window.workspace.session.plan)

    assert new_window.workspace.session.plan.values[:, 0].sum() == pytest.approx(2408)
    assert new_window.isWindowModified()


def test_open_with_damaged_project_keeps_current_plan(controller, workspace, page, tmp_path):
    damaged_path = tmp_path / "bad.shelfcast"
    damaged_path.write_text("nonsense")

    controller.window.open_paths([damaged_path])
    controller.wait_until(workspace.problem_banner.text)

    assert "damaged" in workspace.problem_banner.text()
    assert get_row_texts(page)[0] == "1,204"
