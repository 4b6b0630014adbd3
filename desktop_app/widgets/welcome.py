"""The start page. It depends only on Qt, so that it can be shown before the engine is imported."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QDateTime, QLocale, Qt, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QLayout, QWidget

from desktop_app.state.autosave import Autosave, find_orphaned_autosaves
from desktop_app.state.settings import get_recent_projects
from desktop_app.widgets.controls.basics import (
    STRETCH,
    Banner,
    Page,
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
    quote_mnemonics,
    set_object_name,
    wrap_layout,
)
from resources import ICON_PATH

MAX_RECOVERY_PROMPTS = 3


class WelcomePage(Page):
    directory_requested = Signal()
    files_requested = Signal()
    sample_requested = Signal()
    project_requested = Signal(object)
    recovery_requested = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.sample_button = create_button("Open the sample", self.sample_requested.emit)
        drop_zone = self._create_drop_zone()
        self.problem_banner = Banner()
        autosave_paths = find_orphaned_autosaves()[:MAX_RECOVERY_PROMPTS]
        recovery_prompts = [self._create_recovery_prompt(path) for path in autosave_paths]
        self.set_page_layout(self.problem_banner, *recovery_prompts, drop_zone, expanding=drop_zone)

    def _create_drop_zone(self) -> QFrame:
        icon_label = create_label()
        icon_label.setPixmap(QIcon(str(ICON_PATH)).pixmap(72))
        title_label = create_label("Drop a folder, or CSV or Excel files, here", "title")
        input_hint_label = create_label(
            "Past sales are enough. Prices, promotions, holidays and a submission template are used too.",
            "quiet",
        )
        sample_hint_label = create_label(
            "The sample is synthetic: three made-up stores and six products. Nothing leaves this computer.",
            "quiet",
        )
        for label in (icon_label, title_label, input_hint_label, sample_hint_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        directory_button = create_button("Open a folder…", self.directory_requested.emit, is_primary=True)
        files_button = create_button("Open files…", self.files_requested.emit)
        button_row = create_row(STRETCH, directory_button, files_button, self.sample_button, STRETCH)
        button_row.setContentsMargins(0, 14, 0, 14)
        layout = create_column(
            STRETCH,
            icon_label,
            title_label,
            input_hint_label,
            button_row,
            sample_hint_label,
            create_row(STRETCH, self._build_recent_projects_layout(), STRETCH),
            STRETCH,
        )
        drop_zone = set_object_name(QFrame(), "dropZone")
        drop_zone.setLayout(layout)
        return drop_zone

    def _build_recent_projects_layout(self) -> QLayout:
        project_paths = get_recent_projects()
        layout = create_column()
        layout.setContentsMargins(0, 18, 0, 0)
        if project_paths:
            layout.addWidget(create_label("Recent projects", "heading"))
        for path in project_paths:
            text = quote_mnemonics(f"{path.stem}, in {path.parent.name}")
            button = create_button(text, partial(self.project_requested.emit, path))
            button.setToolTip(format_tooltip(str(path)))
            button.setMinimumWidth(280)
            layout.addWidget(button)
        return layout

    def _create_recovery_prompt(self, autosave_path: Path) -> QWidget:
        def discard_autosave() -> None:
            autosave = Autosave(autosave_path)
            if autosave.claim_lock():
                autosave.discard_file()
            prompt.hide()

        banner = Banner()
        request_recovery = partial(self.recovery_requested.emit, autosave_path)
        recover_button = create_button("Recover it", request_recovery, is_primary=True)
        recover_button.setObjectName("recover")
        discard_button = create_button("Discard it", discard_autosave)
        prompt = wrap_layout(create_row(banner, recover_button, discard_button, expanding=banner))
        modified_time = QDateTime.fromSecsSinceEpoch(int(autosave_path.stat().st_mtime))
        time_text = QLocale().toString(modified_time, QLocale.FormatType.ShortFormat)
        banner.show_message(f"Shelfcast closed with unsaved work, from {time_text}.", "warning")
        return prompt
