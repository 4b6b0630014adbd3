"""Times the Orders page in the real window, on a saved project with made-up stock.

xvfb-run python -m tests.benchmarks.orders PROJECT
"""

import argparse
import sys
import tempfile
from pathlib import Path

from desktop_app.state.settings import set_storage_directory
from tests.benchmarks.window import StepTimer, measure_orders_page, open_window


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("project", type=Path)
    options = parser.parse_args()
    temporary_directory = tempfile.TemporaryDirectory()
    set_storage_directory(Path(temporary_directory.name))
    _application, window = open_window()
    sys.excepthook = sys.__excepthook__
    timer = StepTimer(window)
    timer.wait_until(lambda: window.workspace)
    timer.report_step("Open", lambda: window.open_paths([options.project]))
    measure_orders_page(timer, window.workspace, Path(temporary_directory.name))
    window.workspace.document.close_project()
    window.close()


if __name__ == "__main__":
    main()
