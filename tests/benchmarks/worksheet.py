"""Times the worksheet in the real window, from each gesture until its result is painted.

xvfb-run python -m tests.benchmarks.worksheet PROJECT
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication

from desktop_app.state.settings import set_storage_directory
from tests.benchmarks.window import StepTimer, open_window

PASTE_SHAPE = 400, 25


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("project", type=Path)
    options = parser.parse_args()
    settings_directory = tempfile.TemporaryDirectory()
    set_storage_directory(Path(settings_directory.name))
    _application, window = open_window()
    sys.excepthook = sys.__excepthook__
    timer = StepTimer(window)
    timer.wait_until(lambda: window.workspace)
    session, page = window.workspace.session, window.workspace.plan_page
    window.open_paths([options.project])
    timer.wait_until(lambda: session.plan and timer.is_idle())
    tab, view = page.worksheet_tab, page.worksheet_tab.view
    model = view.sheet_model

    def report_gesture(label, *actions):
        durations = []
        for action in actions:
            start_time = time.perf_counter()
            action()
            timer.wait_until(lambda: not tab.worker.is_busy)
            view.viewport().repaint()
            durations.append(1000 * (time.perf_counter() - start_time))
            timer.wait_until(timer.is_idle)
        print(f"| {label} | {statistics.median(durations):.0f} | {max(durations):.0f} |", flush=True)

    def move_cursor(row):
        view.setCurrentIndex(model.index(row, model.is_future.index(True)))
        timer.wait_until(timer.is_idle)

    def report_edits(label, row):
        move_cursor(row)
        override_count = len(session.plan_config.overrides)
        report_gesture(label, *[lambda: model.setData(view.currentIndex(), "+7")] * 5)
        assert len(session.plan_config.overrides) == override_count + 5

    def report_scrolling(label, row_count):
        durations = []
        for _ in range(100):
            start_time = time.perf_counter()
            view.verticalScrollBar().setValue(view.verticalScrollBar().value() + row_count)
            QApplication.processEvents()
            durations.append(1000 * (time.perf_counter() - start_time))
        print(f"| {label} | {statistics.median(durations):.0f} | {max(durations):.0f} |", flush=True)

    print("| Gesture | Median, ms | Longest, ms |\n| --- | --- | --- |")
    report_gesture("Open the worksheet", lambda: window.workspace.show_page(page))
    report_edits("Edit the total", 0)
    grouping = session.grouping
    report_gesture(
        "Regroup", *(lambda new=new: session.set_grouping(new) for new in (grouping[::-1], grouping[:1], ()))
    )
    report_scrolling("Scroll by three rows, per frame", 3)
    report_scrolling("Scroll by a page, per frame", 40)
    report_edits("Edit a series", 1)
    QGuiApplication.clipboard().setText("\n".join(["\t".join(["12.345"] * PASTE_SHAPE[1])] * PASTE_SHAPE[0]))
    report_gesture("Paste 10,000 cells", tab.grid_actions["Paste"].trigger)
    assert len(session.plan_config.overrides) > 10_000, tab.problem_banner.text()
    report_edits("Edit a series after that", 1)
    report_gesture("Undo", session.undo_change)
    for index in range(1, page.tabs.count()):
        timer.report_step(page.tab_bar.tabText(index), lambda index=index: page.tabs.setCurrentIndex(index))


if __name__ == "__main__":
    main()
