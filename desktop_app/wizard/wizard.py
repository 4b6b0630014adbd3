"""The import wizard: five steps that are prefilled with the inferred options, beside a live preview."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QTabWidget

from core.common.notices import SuggestedFix
from core.ingestion.config import ImportConfig
from core.ingestion.readers.source import ParseOptions
from core.ingestion.reshaping.numbered_periods import FIRST_DATE_FIX
from core.ingestion.signatures import TableSignatures
from core.pipeline.config import ForecastConfig
from core.storage.import_profiles import save_import_profile
from desktop_app.state.jobs import Worker
from desktop_app.state.settings import get_import_profile_directory
from desktop_app.widgets.controls.basics import (
    Banner,
    Page,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.controls.job_progress import JobProgressBar
from desktop_app.widgets.data_health import create_fix_buttons
from desktop_app.widgets.question_panel import QuestionPanel
from desktop_app.wizard.columns_step import ColumnsStep
from desktop_app.wizard.files_step import FilesStep
from desktop_app.wizard.import_preview import ImportPreview, build_import_preview, build_initial_preview
from desktop_app.wizard.joins_step import JoinsStep
from desktop_app.wizard.preview_panel import PreviewPanel
from desktop_app.wizard.summary_step import SummaryStep
from desktop_app.wizard.time_step import TimeStep

# Changes in quick succession, such as checking several items in a list, cause a single reload.
DEBOUNCE_MS = 200


class ImportWizard(Page):
    # The arguments are the ForecastConfig and its Dataset.
    finished = Signal(object, object)
    cancelled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.config = ForecastConfig()
        self.import_preview: ImportPreview | None = None
        self.worker = Worker(self)
        self._signatures_by_paths: dict[tuple[Path, ...], TableSignatures] = {}
        self._finish_when_loaded = False
        self._debounce_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._reload_preview)

        self.title_label = create_label(variant="title")
        self.problem_banner = Banner()
        self.question_panel = QuestionPanel()
        self.question_panel.answer_selected.connect(self.apply_fix)
        self.preview_panel = PreviewPanel()
        self.preview_panel.file_preview.parse_options_changed.connect(self._update_parse_options)
        self._on_dataset = self.worker.create_relay(self.preview_panel.show_total)
        self._create_steps()
        self._create_buttons()
        self._build_layout()
        self.tabs.currentChanged.connect(self._update_buttons)
        self.worker.busy_changed.connect(self._update_buttons)

    def start_import(self, config: ForecastConfig, source_name: str, use_import_profile: bool) -> None:
        """Reset the wizard and start loading the files of ``config``.

        ``use_import_profile`` is for newly opened files, which get the options last saved for the same columns.
        """
        self.config = config
        self._finish_when_loaded = False
        self.title_label.setText(f"Reading {source_name}")
        self._profile_notice.hide()
        self._show_preview(ImportPreview(config))
        self.import_preview = None
        self.preview_panel.caption_label.setText("Reading…")
        self._body.setEnabled(False)
        self.tabs.setCurrentIndex(0)
        self._debounce_timer.stop()
        if use_import_profile:
            job = partial(build_initial_preview, config, get_import_profile_directory(), self._on_dataset)
            self.worker.start_job(job, self._show_initial_preview, self._show_error)
        else:
            self._reload_preview()

    def stop_import(self) -> None:
        self._debounce_timer.stop()
        self.worker.cancel_job()

    def apply_fix(self, suggested_fix: SuggestedFix, finish_when_loaded: bool = False) -> None:
        """Set the option of ``suggested_fix``. FIRST_DATE_FIX has no value, so its editor is focused instead."""
        self._finish_when_loaded = finish_when_loaded
        changes = {suggested_fix.option_name: suggested_fix.option_value}
        if suggested_fix == FIRST_DATE_FIX:
            self.tabs.setCurrentWidget(self._time_step)
            self._time_step.first_date_edit.setFocus()
        elif hasattr(self.config.parse_options, suggested_fix.option_name):
            self._update_parse_options(changes)
        else:
            self._update_import_config(changes)

    def _create_steps(self) -> None:
        self.tabs = QTabWidget(usesScrollButtons=False)
        self._time_step = TimeStep()
        summary_step = SummaryStep()
        summary_step.fix_selected.connect(self.apply_fix)
        self.steps = (FilesStep(), ColumnsStep(), JoinsStep(), self._time_step, summary_step)
        for step_number, wizard_step in enumerate(self.steps, 1):
            self.tabs.addTab(wizard_step, f"{step_number}  {wizard_step.title}")
            wizard_step.import_config_changed.connect(self._update_import_config)
            wizard_step.parse_options_changed.connect(self._update_parse_options)
            wizard_step.file_focused.connect(self.preview_panel.file_preview.show_file)

    def _create_buttons(self) -> None:
        self.clear_profile_button = create_button("Forget them", self._clear_profile)
        self.back_button = create_button("Back", lambda: self._shift_step(-1))
        self.next_button = create_button("Next", lambda: self._shift_step(1))
        self.finish_button = create_button("Finish and forecast", self._finish_import, is_primary=True)
        self.cancel_button = create_button("Cancel", self._cancel_import)

    def _build_layout(self) -> None:
        profile_label = create_label(
            "Your last answers for files with these columns are filled in.", "quiet", word_wrap=False
        )
        self._profile_notice = wrap_layout(create_row(profile_label, self.clear_profile_button))
        title_row = create_row(self.title_label, self._profile_notice, expanding=self.title_label)

        self._fix_button_row = create_row()
        error_row = create_row(self.problem_banner, self._fix_button_row, expanding=self.problem_banner)

        steps_card = create_card(create_column(self.tabs))
        self._body = wrap_layout(create_row(steps_card, self.preview_panel, expanding=self.preview_panel))

        progress_area = wrap_layout(create_row(JobProgressBar(self.worker, is_cancellable=False)))
        button_row = create_row(
            self.cancel_button,
            progress_area,
            self.back_button,
            self.next_button,
            self.finish_button,
            expanding=progress_area,
        )
        self.set_page_layout(
            title_row, error_row, self.question_panel, self._body, button_row, expanding=self._body
        )

    def _clear_profile(self) -> None:
        """Reset every option, and overwrite the saved import profile with the defaults."""
        self._profile_notice.hide()
        self._set_config(replace(self.config, parse_options=ParseOptions(), import_config=ImportConfig()))
        self._save_profile(self.config)

    def _save_profile(self, config: ForecastConfig) -> None:
        if signatures := self._signatures_by_paths.get(config.paths):
            save_import_profile(get_import_profile_directory(), signatures, config)

    def _update_import_config(self, changes: dict[str, Any]) -> None:
        import_config = _merge_changes(self.config.import_config, changes)
        self._set_config(replace(self.config, import_config=import_config))

    def _update_parse_options(self, changes: dict[str, Any]) -> None:
        parse_options = _merge_changes(self.config.parse_options, changes)
        self._set_config(replace(self.config, parse_options=parse_options))

    def _set_config(self, config: ForecastConfig) -> None:
        """Store ``config``, cancel the running job, and schedule a reload after DEBOUNCE_MS."""
        self.config = config
        self.worker.cancel_job()
        self._debounce_timer.start()
        self._update_buttons()

    def _reload_preview(self) -> None:
        self._debounce_timer.stop()
        job = partial(build_import_preview, self.config, self.import_preview, self._on_dataset)
        self.worker.start_job(job, self._show_preview, self._show_error)

    def _show_error(self, message: str) -> None:
        preview = ImportPreview(self.config, import_config=self.config.import_config, error_message=message)
        self._show_preview(preview)

    def _show_initial_preview(self, preview: ImportPreview) -> None:
        is_profile_applied = preview.config != self.config
        self._profile_notice.setVisible(is_profile_applied)
        self.config = preview.config
        self._signatures_by_paths[preview.config.paths] = preview.signatures
        self._show_preview(preview)

    def _show_preview(self, preview: ImportPreview) -> None:
        self.import_preview = preview
        self.question_panel.show_question(preview.question)
        self._replace_fix_buttons(() if preview.question else preview.suggested_fixes)
        self._body.setEnabled(True)
        self.problem_banner.show_message("" if preview.question else preview.error_message)
        self.preview_panel.show_preview(preview)
        for wizard_step in self.steps:
            wizard_step.show_preview(preview)
        if self._finish_when_loaded:
            self._finish_when_loaded = False
            self._finish_import()

    def _replace_fix_buttons(self, suggested_fixes: tuple[SuggestedFix, ...]) -> None:
        while layout_item := self._fix_button_row.takeAt(0):
            if old_button := layout_item.widget():
                old_button.setParent(None)
                old_button.deleteLater()
        for button in create_fix_buttons(suggested_fixes, self.apply_fix):
            self._fix_button_row.addWidget(button)

    def _update_buttons(self) -> None:
        self.back_button.setEnabled(self.tabs.currentIndex() > 0)
        self.next_button.setEnabled(self.tabs.currentIndex() < self.tabs.count() - 1)
        is_loading = self.worker.is_busy or self._debounce_timer.isActive()
        has_dataset = bool(self.import_preview and self.import_preview.dataset)
        self.finish_button.setEnabled(has_dataset and not is_loading)

    def _shift_step(self, offset: int) -> None:
        self.tabs.setCurrentIndex(self.tabs.currentIndex() + offset)

    def _finish_import(self) -> None:
        preview = self.import_preview
        if preview and preview.dataset:
            self._save_profile(preview.config)
            self.finished.emit(preview.config, preview.dataset)

    def _cancel_import(self) -> None:
        self.stop_import()
        self.cancelled.emit()


def _merge_changes[Options: (ImportConfig, ParseOptions)](
    options: Options, changes: dict[str, Any]
) -> Options:
    """Return a copy of ``options`` with ``changes``, which is keyed by field name.

    A dictionary is merged into the field's current dictionary, and an entry of None removes its key.
    """
    for field_name, new_value in changes.items():
        if isinstance(new_value, dict):
            merged_entries = getattr(options, field_name) | new_value
            new_value = {key: value for key, value in merged_entries.items() if value is not None}
        options = replace(options, **{field_name: new_value})
    return options
