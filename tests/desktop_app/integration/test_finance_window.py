"""The finance questions and settings, through real clicks."""

import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

from core.common.progress import Progress
from core.pipeline.planning_config import Override
from core.storage.project_file import open_project, save_project
from tests.helpers import (
    apply_overrides,
    build_plan_from_directory,
    build_project_state,
    generate_region_sales,
    write_csv_files,
)


@pytest.fixture
def project_path(controller, workspace, tmp_path):
    (tmp_path / "in").mkdir()
    plan = build_plan_from_directory(write_csv_files(tmp_path / "in", sales=generate_region_sales()))
    plan = apply_overrides(plan, Override((("region", "South"),), "2026-03-01", "2026-04-01", "add", 5))
    path = save_project(build_project_state(plan), tmp_path / "project.shelfcast", Progress())
    workspace.open_paths([path])
    controller.wait_until(lambda: workspace.session.result)
    controller.wait_until_idle()
    return path


def test_update_with_a_late_row_asks_and_applies_the_answer(controller, workspace, project_path, pick_file):
    late_rows = generate_region_sales(40, start="2025-12-01", month_count=2).drop(index=1)
    pick_file(write_csv_files(project_path.parent, late=late_rows) / "late.csv")
    workspace.plan_page.files_update_action.trigger()
    controller.wait_until(workspace.wizard.isVisible)
    controller.wait_for_preview()
    controller.click_button(workspace.wizard.finish_button)
    page = workspace.restatement_page
    controller.wait_until(page.isVisible)
    assert [page.figure_view.model().index(0, column).data() for column in (3, 4)] == ["1,000.00", "40.00"]
    assert workspace.session.dataset.panel.history_length == 24

    controller.click_button(page.buttons["add"])
    assert controller.wait_for_result().dataset.panel.values[0, 23] == 1040
    assert "Accepted a restatement" in workspace.session.plan_config.audit_log[-1].text


def test_budget_with_versions_asks_which_to_use(controller, workspace, project_path, pick_file):
    budget = generate_region_sales(start="2026-01-01", month_count=12).rename(columns={"sales": "budget"})
    budget = pd.concat([budget.assign(version="Original"), budget.assign(version="Revised", budget=600)])
    pick_file(write_csv_files(project_path.parent, budget=budget) / "budget.csv")
    tab = workspace.plan_page.finance_tab
    controller.open_page(workspace.plan_page)
    workspace.plan_page.tabs.setCurrentWidget(tab)
    controller.click_button(tab.load_budget_button)
    controller.wait_until(tab.question_panel.isVisible)
    buttons = tab.question_panel.findChildren(QPushButton)
    controller.wait_until(buttons[1].isVisible)
    controller.click_button(buttons[1])
    controller.wait_until(lambda: workspace.session.plan_config.finance.budget)
    assert workspace.session.plan_config.finance.budget.values.sum() == 24 * 600


def test_report_settings_are_stored_in_the_plan(controller, workspace, project_path, qtbot):
    controller.open_page(workspace.export_page)
    panel = workspace.export_page.report_settings
    qtbot.keyClicks(panel.company_edit, "Tea & Co")
    qtbot.keyClick(panel.company_edit, Qt.Key_Return)
    controller.select_option(panel, "Paper size", "Letter")
    controller.wait_until_idle()
    report = workspace.session.plan_config.finance.report
    assert (report.company, report.paper) == ("Tea & Co", "letter")


def test_filter_on_an_open_project_drops_the_other_regions_plan_and_spares_its_file(
    controller, workspace, project_path
):
    workspace.data_page.wizard_requested.emit()
    controller.wait_for_preview()
    workspace.wizard.steps[3].row_filter.filters_changed.emit({"filters": {"region": ("North",)}})
    controller.wait_until(lambda: workspace.wizard.config.import_config.filters)
    controller.wait_for_preview()
    controller.finish_wizard()
    plan_config = workspace.session.plan_config
    assert (plan_config.overrides, plan_config.audit_log, workspace.document.path) == ((), (), None)
    assert len(open_project(project_path, Progress()).plan_config.overrides) == 1
