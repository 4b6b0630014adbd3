"""Times simulated user actions in the window, with the longest stall of the event loop during each step.

xvfb-run python -m tests.benchmarks.window DIRECTORY [--effort quick]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QFileDialog

from desktop_app.shell.launch import open_window
from desktop_app.state.jobs import Worker
from desktop_app.state.settings import set_storage_directory

# Importing the workspace at run time would load the engine before the step that measures its loading.
if TYPE_CHECKING:
    from desktop_app.shell.main_window import MainWindow
    from desktop_app.shell.workspace import Workspace

TICK_INTERVAL_MS = 2
STARTUP_SCRIPT = """
import os, time
import desktop_app.cli.main
from desktop_app.shell.launch import open_window
application, window = open_window()
while not window.windowHandle().isExposed():
    application.processEvents()
window.repaint()
print(time.time(), flush=True)
os._exit(0)
"""


class StepTimer:
    """Measures actions in ``window``, and prints the results as a Markdown table."""

    def __init__(self, window: MainWindow):
        self._window = window
        self._workers = []
        print("| Step | Seconds | Longest stall, ms |\n| --- | --- | --- |")

    def is_idle(self):
        workspace = self._window.workspace
        if not workspace or workspace.explore_page.is_busy:
            return False
        # Searching the widgets at every tick would hold the GIL for longer than the jobs being timed.
        self._workers = self._workers or self._window.findChildren(Worker)
        return not any(worker.is_busy for worker in self._workers)

    def measure_action(self, action, until):
        """Return the seconds from ``action`` until its result is painted, and the longest stall in seconds."""
        event_loop = QEventLoop()
        tick_timer = QTimer(interval=TICK_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        tick_times = [time.perf_counter()]
        is_complete = False

        def handle_tick():
            nonlocal is_complete
            tick_times.append(time.perf_counter())
            # The loop runs for one more tick after ``until`` holds, so that painting is included.
            if is_complete:
                event_loop.quit()
            elif until():
                is_complete = True

        tick_timer.timeout.connect(handle_tick)
        action()
        tick_timer.start()
        event_loop.exec()
        tick_timer.stop()
        longest_stall = max(end_time - start_time for start_time, end_time in pairwise(tick_times))
        return tick_times[-1] - tick_times[0], longest_stall

    def wait_until(self, condition):
        self.measure_action(lambda: None, condition)

    def report_step(self, label, *actions, until=None):
        """Print the median duration and the longest stall of ``actions``. ``until`` defaults to ``is_idle``."""
        measurements = [self.measure_action(action, until or self.is_idle) for action in actions]
        durations, stalls = zip(*measurements, strict=True)
        print(f"| {label} | {statistics.median(durations):.3f} | {1000 * max(stalls):.0f} |", flush=True)

    def report_time_to_idle(self, label):
        self.report_step(label, lambda: None)


def build_actions(function, values):
    """Return one action per value, which calls ``function`` with that value."""
    return [partial(function, value) for value in values]


def measure_startup_seconds():
    start_time = time.time()
    return float(subprocess.check_output([sys.executable, "-c", STARTUP_SCRIPT])) - start_time


def measure_first_chart(timer: StepTimer, workspace: Workspace, input_path: Path):
    chart = workspace.wizard.preview_panel.chart
    timer.report_step(
        "Drop to first chart", lambda: workspace.open_paths([input_path]), until=lambda: chart.lines
    )


def measure_first_chart_and_exit(input_path: Path):
    """Run the ``chart`` command of ``scale.py``. The process exits without waiting for the import to finish."""
    set_storage_directory(Path(tempfile.mkdtemp()))
    _application, window = open_window()
    timer = StepTimer(window)
    timer.report_time_to_idle("Load the engine")
    assert window.workspace
    measure_first_chart(timer, window.workspace, input_path)
    os._exit(0)


def measure_wizard_and_forecast(timer: StepTimer, workspace: Workspace, effort: str):
    wizard = workspace.wizard
    timer.report_time_to_idle("The rest of the wizard")
    assert wizard.import_preview
    assert wizard.import_preview.dataset
    horizon = wizard.import_preview.dataset.horizon
    timer.report_step(
        "Change an answer",
        lambda: wizard.steps[3].emit_config_changes(horizon=horizon),
        until=wizard.finish_button.isEnabled,
    )
    timer.report_step("Wizard step", *build_actions(wizard.tabs.setCurrentIndex, range(1, 5)))
    config = wizard.config.apply_shared_settings(effort=effort)
    wizard.import_preview = replace(wizard.import_preview, config=config)
    chart = workspace.overview_page.chart
    timer.report_step("First forecast", wizard.finish_button.click, until=lambda: chart.lines)
    timer.report_time_to_idle("The rest of the run")


def measure_forecast_page(timer: StepTimer, workspace: Workspace):
    page = workspace.forecast_page
    timer.report_step("Page: Forecast, the first time", lambda: workspace.show_page(page))
    tree_view = page.series_panel.tree_view
    tree = tree_view.hierarchy_tree
    assert tree

    def sort_descending(column_index):
        tree_view.horizontalHeader().setSortIndicator(column_index, Qt.SortOrder.DescendingOrder)

    def scale_chart(scale_factor):
        page.detail_panel.chart.plot.getViewBox().scaleBy(x=scale_factor)

    group_labels = tree_view.frame_model.frame.index[1:4]
    timer.report_step("Select a group", *build_actions(tree_view.select_row_by_label, group_labels))
    series_indices = range(0, tree.series_count, 1 + len(tree.table) // 5)
    timer.report_step("Select a series", *build_actions(page.show_series, series_indices))
    series_name = tree.full_names.iloc[-1]
    queries = [series_name[:1], series_name[:3], series_name[:6], series_name, ""]
    timer.report_step("Search", *build_actions(page.series_panel.search_edit.setText, queries))
    timer.report_step("Sort", *build_actions(sort_descending, (0, 2, 3)))
    timer.report_step("Explain a number", page.detail_panel.explanation_button.click)
    page.detail_panel.explanation_button.click()
    timer.report_step("Zoom", *build_actions(scale_chart, (0.5, 0.5, 4)))
    groupings = [(), workspace.session.grouping]
    timer.report_step("Regroup", *build_actions(workspace.session.set_grouping, groupings))
    timer.report_step("Select the total", lambda: tree_view.select_row_by_label(0))


def measure_navigation(timer: StepTimer, workspace: Workspace):
    timer.report_step("Explore: Summary", lambda: workspace.show_page(workspace.explore_page))
    tab_bar = workspace.explore_page.topic_tab_bar
    for tab_index in range(1, tab_bar.count()):
        label = f"Explore: {tab_bar.tabText(tab_index)}"
        timer.report_step(label, partial(tab_bar.setCurrentIndex, tab_index))
    sidebar = workspace.sidebar
    for page_index in range(sidebar.count()):
        label = f"Page: {sidebar.item(page_index).text()}"
        timer.report_step(label, partial(sidebar.setCurrentRow, page_index))


def measure_plan_page(timer: StepTimer, workspace: Workspace):
    page = workspace.plan_page
    workspace.show_page(page)
    timer.wait_until(timer.is_idle)

    def apply_override(amount_text):
        view = page.worksheet_tab.view
        index = view.sheet_model.index(0, view.sheet_model.is_future.index(True))
        view.setCurrentIndex(index)
        view.sheet_model.setData(index, amount_text)

    timer.report_step("Override the total", *build_actions(apply_override, ["+5%", "-3%", "+100"]))
    assert len(workspace.session.plan_config.overrides) == 3
    timer.report_step("Undo", workspace.session.undo_change)
    for tab_index in range(page.tabs.count()):
        label = f"Plan: {page.tab_bar.tabText(tab_index)}"
        timer.report_step(label, partial(page.tabs.setCurrentIndex, tab_index))
    page.tabs.setCurrentWidget(page.scenarios_tab)
    if page.scenarios_tab.change_form.target_combo.count():
        page.scenarios_tab.change_form.amount_edit.setText("+10%")
        timer.report_step("Scenario", page.scenarios_tab.add_button.click)


def measure_orders_page(timer: StepTimer, workspace: Workspace, output_directory: Path):
    """Load made-up stock of ten periods, with a lead time and a review period of seven."""
    session, page = workspace.session, workspace.orders_page
    stock_path = output_directory / "stock.csv"
    stock = session.plan.panel.keys.assign(
        on_hand=(10 * session.plan.values[:, 0]).round(), lead_time=7, review_period=7
    )
    stock.to_csv(stock_path, index=False)
    workspace.show_page(page)
    with patch.object(QFileDialog, "getOpenFileName", lambda *_: (str(stock_path), "")):
        timer.report_step("Orders: load the stock", page.load_stock_button.click)
    model, edit = page.worklist.frame_model, page.parameters_form.edits["lead_time"]

    def type_lead_time(text):
        edit.setText(text)
        edit.setModified(True)
        edit.editingFinished.emit()

    timer.report_step("Orders: select", *build_actions(page.worklist.selectRow, (1, 2, 3)))
    type_quantity = partial(model.quantity_entered.emit, int(page.worklist.current_row_label))
    timer.report_step("Orders: type a quantity", *build_actions(type_quantity, ("5", "6", "7")))
    timer.report_step("Orders: type a lead time", *build_actions(type_lead_time, ("1", "3", "1")))
    for tab_index in range(1, page.tabs.count()):
        timer.report_step(
            f"Orders: {page.tabs.tabText(tab_index)}", partial(page.tabs.setCurrentIndex, tab_index)
        )


def replace_save_dialog(path):
    return patch.object(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))


def measure_save_and_export(timer: StepTimer, workspace: Workspace, output_directory: Path):
    project_path = output_directory / "plan.shelfcast"
    with replace_save_dialog(project_path):
        timer.report_step("Save", workspace.document.save_project)
    timer.report_step("Open", lambda: workspace.open_paths([project_path]))
    page = workspace.export_page
    workspace.show_page(page)
    timer.wait_until(timer.is_idle)
    for row_index, file_name in enumerate(page.file_names):
        page.file_list.setCurrentRow(-1)
        timer.report_step(f"Preview {file_name}", partial(page.file_list.setCurrentRow, row_index))
        with replace_save_dialog(output_directory / page.selected_file_name):
            timer.report_step(f"Export {file_name}", page.save_button.click)
        assert (output_directory / file_name).exists()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--effort", default="standard")
    options = parser.parse_args()
    startup_seconds = measure_startup_seconds()
    temporary_directory = tempfile.TemporaryDirectory()
    set_storage_directory(Path(temporary_directory.name))
    _application, window = open_window()
    timer = StepTimer(window)
    timer.wait_until(window.windowHandle().isExposed)
    print(f"| Process start to window | {startup_seconds:.3f} | |")
    timer.report_time_to_idle("Load the engine")
    workspace = window.workspace
    assert workspace
    measure_first_chart(timer, workspace, options.directory)
    measure_wizard_and_forecast(timer, workspace, options.effort)
    measure_forecast_page(timer, workspace)
    measure_navigation(timer, workspace)
    measure_plan_page(timer, workspace)
    measure_save_and_export(timer, workspace, Path(temporary_directory.name))
    measure_orders_page(timer, workspace, Path(temporary_directory.name))
    workspace.document.close_project()
    window.close()


if __name__ == "__main__":
    main()
