"""Adds the menu actions that require an open dataset."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

from desktop_app.shell.workspace import Workspace

StandardKey = QKeySequence.StandardKey
type Callback = Callable[[], object]


def add_workspace_actions(
    workspace: Workspace, file_menu: QMenu, edit_menu: QMenu, go_menu: QMenu, forecast_menu: QMenu
) -> None:
    """Add actions that are enabled only while ``workspace`` shows its pages and their own condition holds."""
    session = workspace.session
    document = workspace.document
    conditions_by_action: dict[QAction, Callback] = {}
    # Quit is the last action of the File menu, and new actions are inserted above it.
    quit_separator = file_menu.insertSeparator(file_menu.actions()[-1])

    def add_action(
        menu: QMenu,
        text: str,
        shortcut: str | StandardKey,
        callback: Callback,
        enabled_if: Callback = lambda: True,
    ) -> None:
        action = QAction(text, menu)
        if isinstance(shortcut, StandardKey):
            action.setShortcuts(QKeySequence.keyBindings(shortcut))
        else:
            action.setShortcuts([QKeySequence(shortcut)])
        action.triggered.connect(lambda: callback())
        if menu is file_menu:
            menu.insertAction(quit_separator, action)
        else:
            menu.addAction(action)
        conditions_by_action[action] = enabled_if

    def update_enabled_states() -> None:
        for action, condition in conditions_by_action.items():
            action.setEnabled(workspace.is_showing_pages and bool(condition()))

    def has_final_result() -> bool:
        return session.final_result is not None

    add_action(file_menu, "&Save", StandardKey.Save, document.save_project)
    add_action(file_menu, "Save &as…", "Ctrl+Shift+S", document.save_project_as)
    add_action(
        file_menu,
        "&Update from a folder…",
        "Ctrl+U",
        workspace.update_from_directory,
        enabled_if=has_final_result,
    )
    add_action(
        file_menu,
        "Update from f&iles…",
        "Ctrl+Shift+U",
        workspace.update_from_files,
        enabled_if=has_final_result,
    )

    add_action(
        edit_menu, "&Undo", StandardKey.Undo, session.undo_change, enabled_if=lambda: session.undo_stack
    )
    add_action(
        edit_menu, "&Redo", StandardKey.Redo, session.redo_change, enabled_if=lambda: session.redo_stack
    )

    sidebar = workspace.sidebar
    for page_index in range(sidebar.count()):
        page_title = sidebar.item(page_index).text()
        add_action(go_menu, page_title, f"Ctrl+{page_index}", partial(sidebar.setCurrentRow, page_index))
    go_menu.addSeparator()
    add_action(go_menu, "&Find a series", StandardKey.Find, workspace.activate_series_search)

    add_action(forecast_menu, "&Run", "Ctrl+R", workspace.run_forecast)
    add_action(forecast_menu, "&Stop", "Ctrl+.", session.worker.cancel_job)

    workspace.currentChanged.connect(update_enabled_states)
    session.edited.connect(update_enabled_states)
    update_enabled_states()
