"""The Export page: previews and saves the reports and tables."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QLineEdit, QListWidget, QStackedWidget, QWidget

from core.common.atomic_write import FileWriter, write_files_atomically
from core.common.notices import InputError, format_count
from core.common.progress import Progress
from core.planning.plan import Plan
from core.planning.quantile_parser import parse_probabilities
from core.planning.query import REPORT_LINES, VARIANCE_LINES, PlanLine, query_plan
from core.reporting.plan_tables import build_long_table, build_wide_table
from core.reporting.report.blocks import TableBlock
from core.reporting.report.contents import build_pdf_report
from core.reporting.report.figures import ReportFigures
from core.reporting.report.sheets import build_workbook_report
from core.reporting.spreadsheet_csv import encode_spreadsheet_csv
from core.reporting.tables import (
    FORECAST_FILE_NAME,
    LEADERBOARD_FILE_NAME,
    ORDERS_FILE_NAME,
    SUBMISSION_FILE_NAME,
    TOTALS_FILE_NAME,
    get_table_builders,
)
from desktop_app.exports import PDF_FILE_NAME, WORKBOOK_FILE_NAME, create_export_writer
from desktop_app.pages.export.previews import PAGE_WIDTH_PX, PdfPreview, WorkbookPreview, show_table
from desktop_app.pages.export.report_settings import ReportSettingsPanel
from desktop_app.pdf.document import render_page_images
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    STRETCH,
    Banner,
    DeferredRefresh,
    Page,
    ValueComboBox,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
    set_object_name,
    wrap_layout,
)
from desktop_app.widgets.controls.job_progress import JobProgressBar
from desktop_app.widgets.controls.plan_selectors import populate_measure_combo, populate_period_combo
from desktop_app.widgets.empty_state import EmptyState
from desktop_app.widgets.file_dialogs import ask_for_output_path
from desktop_app.widgets.tables.frame_view import FrameView

PLAN_FILE_NAME = "plan.csv"
# Maps each file name to (title, description), in the order of the file list.
EXPORT_DESCRIPTIONS = {
    PDF_FILE_NAME: ("Report", "A PDF to forward: where the year will close, why, and how the actuals tie."),
    WORKBOOK_FILE_NAME: ("Workbook", "For Excel. The file also has formulas, a chart and all the rows."),
    PLAN_FILE_NAME: ("Table", "A CSV for a spreadsheet, at any level."),
    SUBMISSION_FILE_NAME: ("Submission", "Your template, with its own header, ids and row order."),
    FORECAST_FILE_NAME: ("Forecast", "For programs: one row for each series and date."),
    TOTALS_FILE_NAME: ("Totals", "For programs: groups and longer periods, each with its own range."),
    ORDERS_FILE_NAME: ("Orders", "For programs: each item's quantity, and the figures behind it."),
    LEADERBOARD_FILE_NAME: ("Leaderboard", "Each model's backtest scores."),
}
STALE_MESSAGE = (
    "The settings have changed since this forecast was made. These files hold the earlier forecast."
)


class ExportPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._preview_worker = Worker(self)
        self.save_worker = Worker(self)
        # The file name of each row of ``file_list``.
        self.file_names: list[str] = []

        self.message_banner = Banner()
        self._stale_banner = Banner()
        self._model_label = create_label(variant="quiet")
        self._description_label = create_label()
        self.file_list = set_object_name(QListWidget(), "files")
        self.file_list.setAccessibleName("What to export")
        self.file_list.setFixedWidth(150)
        self.save_button = create_button("Save…", self._save_selected_file, is_primary=True)

        self.group_combo = ValueComboBox("Break down by")
        self.level_combo = ValueComboBox("Level")
        self.period_combo = ValueComboBox("Period")
        self.measure_combo = ValueComboBox("Measure")
        shape_options = {build_long_table: "Long", build_wide_table: "Wide"}
        self.shape_combo = ValueComboBox("Shape", shape_options, current=build_long_table)
        self._report_options_panel = wrap_layout(
            create_row(create_label("Break down by", word_wrap=False), self.group_combo)
        )
        self._table_options_panel = wrap_layout(
            create_row(self.level_combo, self.period_combo, self.measure_combo, self.shape_combo, STRETCH)
        )

        self.quantiles_edit = QLineEdit(placeholderText="such as 0.5, 0.9, 0.99")
        self.quantiles_edit.setAccessibleName("Quantiles")
        self._quantiles_panel = wrap_layout(
            create_row(create_label("Quantiles", word_wrap=False), self.quantiles_edit)
        )

        self.report_settings = ReportSettingsPanel(session)
        self.report_settings.failed.connect(self.message_banner.show_message)
        self.pdf_preview = PdfPreview()
        self.workbook_preview = WorkbookPreview()
        self.table_preview = FrameView("Preview")
        self._preview_stack = QStackedWidget()
        self._content_stack = QStackedWidget()
        self._build_layout()
        self._connect_signals()

    def _build_layout(self) -> None:
        for preview in (self.pdf_preview, self.workbook_preview, self.table_preview):
            self._preview_stack.addWidget(preview)
        header_row = create_row(
            self._description_label,
            self._report_options_panel,
            self._quantiles_panel,
            self.save_button,
            expanding=self._description_label,
        )
        self._content_stack.addWidget(EmptyState(self._session.worker, self._session.run_forecast))
        preview_card = create_card(
            create_column(
                header_row,
                self.report_settings,
                self._table_options_panel,
                self._preview_stack,
                expanding=self._preview_stack,
            )
        )
        self._content_stack.addWidget(wrap_layout(create_row(self.file_list, preview_card)))
        title_label = create_label("Export", "title", word_wrap=False)
        title_row = create_row(title_label, self._model_label, expanding=self._model_label)
        title_row.setSpacing(18)
        self.set_page_layout(
            title_row,
            self._stale_banner,
            self.message_banner,
            self._content_stack,
            JobProgressBar(self.save_worker),
            expanding=self._content_stack,
        )

    def _connect_signals(self) -> None:
        self._session.plan_changed.connect(DeferredRefresh(self, self._refresh_content).request_refresh)
        self._session.config_changed.connect(self._update_stale_banner)
        self._session.result_changed.connect(self._update_stale_banner)
        self.file_list.currentRowChanged.connect(self._refresh_preview)
        for combo_box in (self.level_combo, self.period_combo, self.measure_combo, self.shape_combo):
            combo_box.value_selected.connect(self._refresh_preview)
        self.group_combo.value_selected.connect(self._set_group_column)
        self.quantiles_edit.editingFinished.connect(self._set_quantiles)
        self.save_worker.busy_changed.connect(self._content_stack.setDisabled)

    @property
    def selected_file_name(self) -> str:
        return self.file_names[self.file_list.currentRow()]

    def _update_stale_banner(self) -> None:
        self._stale_banner.show_message(STALE_MESSAGE if self._session.is_stale else "", "warning")

    def _refresh_content(self) -> None:
        plan = self._session.plan
        self._preview_worker.cancel_job()
        self.message_banner.show_message("")
        self._content_stack.setCurrentIndex(int(plan is not None))
        self._model_label.clear()
        if not plan:
            return
        self._model_label.setText(_describe_forecast(plan))
        self._populate_options(plan)
        self._populate_file_list(plan)
        self._refresh_preview()

    def _populate_options(self, plan: Plan) -> None:
        level_options: dict[tuple[str, ...] | None, str] = {None: "Each series", (): "Total"}
        for level in plan.result.history.levels:
            if level.columns:
                level_options[level.columns] = f"By {level.title}"
        selected_columns = self.level_combo.value if self.level_combo.value in level_options else None
        self.level_combo.set_options(level_options, selected_columns)
        group_column = next(iter(ReportFigures(plan).level.columns), None)
        self.group_combo.set_options({column: column for column in plan.panel.labels}, group_column)
        self.quantiles_edit.setText(", ".join(map(str, plan.plan_config.quantiles)))
        self.report_settings.show_config(plan.plan_config.finance.report)
        populate_period_combo(self.period_combo, plan)
        populate_measure_combo(self.measure_combo, plan)

    def _populate_file_list(self, plan: Plan) -> None:
        """List the files that ``plan`` can export. The selected row is reset only if the list changes."""
        available_names = {PDF_FILE_NAME, WORKBOOK_FILE_NAME, PLAN_FILE_NAME, *get_table_builders(plan)}
        file_names = [file_name for file_name in EXPORT_DESCRIPTIONS if file_name in available_names]
        if file_names != self.file_names:
            self.file_names = file_names
            self.file_list.clear()
            self.file_list.addItems([EXPORT_DESCRIPTIONS[file_name][0] for file_name in file_names])
            self.file_list.setCurrentRow(0)

    def _set_group_column(self, column: str) -> None:
        plan_config = self._session.plan_config
        finance = replace(plan_config.finance, group_column=column)
        self._session.set_plan_config(replace(plan_config, finance=finance))

    def _set_quantiles(self) -> None:
        try:
            quantiles = parse_probabilities(self.quantiles_edit.text())
        except InputError as error:
            self.message_banner.show_message(str(error))
            return
        self.message_banner.show_message("")
        self._session.set_plan_config(replace(self._session.plan_config, quantiles=quantiles))

    def _create_table_builder(self, plan: Plan) -> Callable[[], pd.DataFrame]:
        """Return a function that builds the selected table. It reads no widget, so a job can call it."""
        if self.selected_file_name != PLAN_FILE_NAME:
            return partial(get_table_builders(plan)[self.selected_file_name], plan)
        level = plan.panel.get_level(self.level_combo.value)
        date_ranges = plan.build_date_ranges(self.period_combo.value)
        build_table = self.shape_combo.value
        measure = self.measure_combo.value
        lines = [PlanLine.FINAL] if build_table is build_wide_table else (*REPORT_LINES, *VARIANCE_LINES)
        return lambda: build_table(query_plan(plan, level, date_ranges, lines, measure=measure))

    def _refresh_preview(self) -> None:
        plan = self._session.plan
        if not plan or self.file_list.currentRow() < 0:
            return
        file_name = self.selected_file_name
        _, description = EXPORT_DESCRIPTIONS[file_name]
        self._description_label.setText(description)
        self._table_options_panel.setVisible(file_name == PLAN_FILE_NAME)
        self._quantiles_panel.setVisible(file_name == FORECAST_FILE_NAME)
        is_report = file_name in (PDF_FILE_NAME, WORKBOOK_FILE_NAME)
        self._report_options_panel.setVisible(is_report and self.group_combo.count() > 1)
        self.report_settings.setVisible(is_report)
        self.report_settings.detail_check.setVisible(file_name == WORKBOOK_FILE_NAME)
        self._preview_stack.setEnabled(False)

        if file_name == PDF_FILE_NAME:
            width_px = round(PAGE_WIDTH_PX * self.devicePixelRatioF())
            render_pages = partial(_render_pdf_pages, plan, width_px)
            self._start_preview_job(self.pdf_preview, render_pages, self.pdf_preview.show_pages)
        elif file_name == WORKBOOK_FILE_NAME:
            build_sheets = partial(build_workbook_report, plan)
            self._start_preview_job(self.workbook_preview, build_sheets, self.workbook_preview.show_sheets)
        else:
            self._start_preview_job(self.table_preview, self._create_table_builder(plan), self._show_table)

    def _start_preview_job[Content](
        self, preview: QWidget, build_content: Callable[[], Content], show_content: Callable[[Content], None]
    ) -> None:
        """Run ``build_content`` in a job, pass its result to ``show_content``, and switch to ``preview``."""

        def show_preview(content: Content) -> None:
            show_content(content)
            self._preview_stack.setCurrentWidget(preview)
            self._preview_stack.setEnabled(True)

        self._preview_worker.start_job(
            lambda _: build_content(), show_preview, self.message_banner.show_message
        )

    def _show_table(self, table: pd.DataFrame) -> None:
        _, description = EXPORT_DESCRIPTIONS[self.selected_file_name]
        self._description_label.setText(f"{format_count(len(table), 'row')}. {description}")
        show_table(self.table_preview, TableBlock(table))

    def _save_selected_file(self) -> None:
        file_name = self.selected_file_name
        output_path = ask_for_output_path(self, file_name)
        if output_path is None:
            return
        plan = self._session.plan
        if not plan:
            return
        build_table = self._create_table_builder(plan) if file_name == PLAN_FILE_NAME else None

        def write_file(progress: Progress) -> list[Path]:
            writer: FileWriter
            if build_table is None:
                writer = create_export_writer(plan, file_name, progress)
            else:
                writer = partial(_write_spreadsheet_csv, build_table)
            return write_files_atomically({output_path: writer}, plan.result.dataset.source_paths)

        def show_confirmation(written_paths: list[Path]) -> None:
            self.message_banner.show_message(f"Saved {written_paths[0]}", "success")

        self.message_banner.show_message("")
        self.save_worker.start_job(write_file, show_confirmation, self.message_banner.show_message)


def _describe_forecast(plan: Plan) -> str:
    description = f"The forecast is that of {plan.result.selected.title}"
    if plan.is_adjusted:
        description += f", with {format_count(len(plan.decisions), 'adjustment')}"
    return f"{description}."


def _render_pdf_pages(plan: Plan, width_px: int) -> list[QImage]:
    return render_page_images(build_pdf_report(plan), width_px)


def _write_spreadsheet_csv(build_table: Callable[[], pd.DataFrame], path: Path) -> None:
    path.write_bytes(encode_spreadsheet_csv(build_table()))
