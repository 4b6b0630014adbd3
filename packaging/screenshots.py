"""Captures the screenshots in docs/images from the sample. It needs a display, for example from xvfb-run."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from core.ensembles.ensemble import Ensemble
from core.models.baseline.seasonal_mean import SeasonalMean
from core.models.regression.linear import Linear
from core.models.statistical.ets import Ets
from core.models.trees.xgboost import XGBoost
from core.pipeline.config import build_model_specs
from desktop_app.shell.main_window import MainWindow
from desktop_app.shell.workspace import Workspace
from desktop_app.state.jobs import Worker
from desktop_app.state.settings import set_storage_directory
from desktop_app.theme import apply_theme
from resources import SAMPLE_DIRECTORY, SAMPLE_PROJECT_PATH

IMAGE_DIRECTORY = Path(__file__).resolve().parent.parent / "docs" / "images"
POLL_INTERVAL_MS = 300


def process_events() -> None:
    """Run the event loop for ``POLL_INTERVAL_MS``."""
    event_loop = QEventLoop()
    QTimer.singleShot(POLL_INTERVAL_MS, event_loop.quit)
    event_loop.exec()


def wait_until(condition: Callable[[], object]) -> None:
    process_events()
    while not condition():
        process_events()


def save_screenshot(workspace: Workspace, name: str) -> None:
    wait_until(lambda: not any(worker.is_busy for worker in workspace.findChildren(Worker)))
    workspace.window().grab().save(str(IMAGE_DIRECTORY / f"{name}.png"))


def capture_wizard(workspace: Workspace) -> None:
    workspace.open_paths([SAMPLE_DIRECTORY])
    wait_until(workspace.wizard.finish_button.isEnabled)
    workspace.wizard.next_button.click()
    save_screenshot(workspace, "wizard")


def capture_main_pages(workspace: Workspace) -> None:
    workspace.open_paths([SAMPLE_PROJECT_PATH])
    wait_until(lambda: workspace.session.final_result)
    pages = {
        "overview": workspace.overview_page,
        "forecast": workspace.forecast_page,
        "plan": workspace.plan_page,
        "orders": workspace.orders_page,
    }
    for name, page in pages.items():
        workspace.show_page(page)
        save_screenshot(workspace, name)


def capture_explore_page(workspace: Workspace) -> None:
    page = workspace.explore_page
    workspace.show_page(page)
    page.topic_tab_bar.setCurrentIndex(1)
    wait_until(lambda: not page.is_busy)
    save_screenshot(workspace, "explore")


def capture_explanation(workspace: Workspace) -> None:
    page = workspace.forecast_page
    workspace.show_page(page)
    page.show_series(0)
    page.detail_panel.explanation_panel.date_combo.set_value(3)
    page.detail_panel.explanation_button.click()
    wait_until(lambda: not page.detail_panel.is_explaining)
    save_screenshot(workspace, "why")


def capture_leaderboard(workspace: Workspace) -> None:
    model_specs = build_model_specs(XGBoost(), Linear(), Ets(), SeasonalMean(), Ensemble(method="weights"))
    workspace.session.update_config(model_specs=model_specs)
    workspace.show_page(workspace.models_page)
    workspace.models_page.run_button.click()
    wait_until(lambda: not workspace.session.worker.is_busy)
    save_screenshot(workspace, "leaderboard")


def main() -> None:
    _application = QApplication([])
    storage_directory = tempfile.TemporaryDirectory()
    set_storage_directory(Path(storage_directory.name))
    apply_theme()
    window = MainWindow()
    window.resize(1366, 730)
    window.show()
    wait_until(lambda: window.workspace)
    workspace = window.workspace
    assert workspace

    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    # Each step continues from the state that the previous one leaves.
    capture_wizard(workspace)
    capture_main_pages(workspace)
    capture_explore_page(workspace)
    capture_explanation(workspace)
    capture_leaderboard(workspace)
    workspace.document.close_project()
    window.close()


if __name__ == "__main__":
    main()
