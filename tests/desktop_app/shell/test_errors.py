import logging
import sys

from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication

from desktop_app.shell.errors import install_error_handlers


def test_errors_on_the_gui_thread_and_in_a_job_reach_one_dialog_and_the_log(
    controller, workspace, tmp_path, monkeypatch
):
    # These patches restore the hook and the handlers after the test.
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(logging.getLogger("desktop_app"), "handlers", [])
    dialog = install_error_handlers(workspace, tmp_path)

    QTimer.singleShot(0, lambda: {}["missing key"])
    workspace.session.worker.start_job(
        lambda _: 1 / 0, on_success=print, on_failure=workspace.problem_banner.show_message
    )
    controller.wait_until(lambda: "KeyError" in dialog.details_edit.toPlainText())
    controller.wait_until(lambda: "ZeroDivisionError" in dialog.details_edit.toPlainText())
    controller.click_button(dialog.copy_button)

    assert "ZeroDivisionError" in QGuiApplication.clipboard().text()
    assert "KeyError" in (tmp_path / "shelfcast.log").read_text()
