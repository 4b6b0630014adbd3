"""Exports a selection for others to edit, and previews the edited file before anything is applied."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QWidget

from core.common.arrays import Bools
from core.common.atomic_write import write_files_atomically
from core.common.notices import InputError, format_count
from core.common.progress import Progress
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.planning.sales_input import CHANGE, CONFLICT, SalesInput, read_sales_input
from core.reporting.sales_input_workbook import write_sales_input
from core.timeseries.calendar import Period
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.state.settings import read_setting
from desktop_app.widgets.controls.basics import Banner, create_button, create_column, create_label, create_row
from desktop_app.widgets.tables.frame_view import FrameView

PREVIEW_HINT = (
    "Nothing has changed yet. A conflict is a cell that both the file and the plan have changed since the export. "
    "Unmatched rows, passed dates and locked cells are left out."
)


class SalesInputPanel(QWidget):
    # The argument is whether there is a preview to show.
    preview_changed = Signal(bool)

    def __init__(self, session: Session, banner: Banner) -> None:
        super().__init__()
        self._session, self._banner = session, banner
        self._worker = Worker(self)
        self._sales_input: SalesInput | None = None
        self.summary_label = create_label(variant="heading")
        self.table = FrameView("Changes in the file", is_sortable=True)
        self.conflicts_check_box = QCheckBox("In a conflict, use the file's number")
        self.apply_button = create_button("Apply", self._apply_changes, is_primary=True)
        self.cancel_button = create_button("Cancel", partial(self._show_preview, None))
        buttons = create_row(self.apply_button, self.cancel_button, self.conflicts_check_box, None)
        self.setLayout(
            create_column(
                self.summary_label,
                create_label(PREVIEW_HINT, "quiet"),
                self.table,
                buttons,
                expanding=self.table,
            )
        )
        # The preview compares the file with the plan as it was.
        session.plan_changed.connect(partial(self._show_preview, None))

    def export_series(self, plan: Plan, series_mask: Bools, period: Period, measure: Measure) -> None:
        default_path = Path(read_setting("export", "")) / "sales input.xlsx"
        file_name, _ = QFileDialog.getSaveFileName(
            self, "Export for sales input", str(default_path), "Workbook (*.xlsx)"
        )
        if not file_name:
            return

        def write_file(progress: Progress) -> list[Path]:
            writer = partial(write_sales_input, plan, series_mask, period, measure, progress)
            return write_files_atomically({Path(file_name): writer}, plan.result.dataset.source_paths)

        message = f"Saved {format_count(int(series_mask.sum()), 'series', 'series')} to {file_name}"
        self._worker.start_job(
            write_file, lambda _: self._banner.show_message(message, "success"), self._banner.show_message
        )

    def import_file(self, plan: Plan) -> None:
        file_name, _ = QFileDialog.getOpenFileName(self, "Import sales input", read_setting("export", ""))
        if file_name:
            self._banner.show_message("")
            job = partial(read_sales_input, Path(file_name), plan, self._session.config.parse_options)
            self._worker.start_job(job, self._show_preview, self._banner.show_message)

    def _show_preview(self, sales_input: SalesInput | None) -> None:
        self._sales_input = sales_input
        if sales_input:
            self.summary_label.setText(sales_input.describe_contents())
            self.table.show_frame(sales_input.preview)
            self.conflicts_check_box.setChecked(False)
            self.conflicts_check_box.setVisible(sales_input.count_rows(CONFLICT) > 0)
            self.apply_button.setEnabled(sales_input.count_rows(CHANGE, CONFLICT) > 0)
        self.preview_changed.emit(sales_input is not None)

    def _apply_changes(self) -> None:
        assert self._sales_input
        try:
            self._session.set_plan_config(
                self._sales_input.build_plan_config(
                    self._session.plan_config, self.conflicts_check_box.isChecked()
                )
            )
        except InputError as error:
            self._banner.show_message(str(error))
        else:
            self._show_preview(None)
