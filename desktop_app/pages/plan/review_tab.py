"""The Review tab: the series that need attention, by the money at stake, each with a note and a tick."""

import numpy as np
import pandas as pd
from PySide6.QtCore import QModelIndex, Signal
from PySide6.QtWidgets import QProgressBar

from core.pipeline.series_lookup import convert_selection_to_scope
from core.planning.plan import Plan
from core.planning.review import attach_marks, build_review_table, mark_series
from core.planning.series_classes import compute_class_mask, get_money_measure
from core.timeseries.hierarchy import Selection
from desktop_app.pages.plan.plan_chart import PlanChart
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    create_button,
    create_column,
    create_label,
    create_line_edit,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.tables.frame_view import FrameView

MAX_COLUMN_WIDTH_PX = 640


class ReviewTab(PlanTab):
    needs_series_tree = False
    worksheet_requested = Signal()

    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        # The list stays as it is for one forecast, so that acting on a row does not remove it.
        self._findings = pd.DataFrame()
        self._findings_key: tuple[object, ...] = ()
        self._is_refreshing = False
        self.summary_label = create_label()
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setMaximumWidth(200)
        self.progress_bar.setAccessibleName("Reviewed so far")
        self.table = FrameView(
            "Series to review",
            is_sortable=True,
            empty_text="There is nothing to review. Go on to the worksheet.",
        )
        self.table.horizontalHeader().setMaximumSectionSize(MAX_COLUMN_WIDTH_PX)
        self.chart = PlanChart(session)
        self.note_edit = create_line_edit("Note", "A note on the selected series")
        self.reviewed_button = create_button(
            "Reviewed, go to the next", self._tick_and_advance, is_primary=True
        )
        self.open_button = create_button("Open in the worksheet", self.worksheet_requested.emit)
        self._row_controls = wrap_layout(
            create_row(self.note_edit, self.reviewed_button, self.open_button, expanding=self.note_edit)
        )
        layout = create_column(
            create_row(self.summary_label, self.progress_bar, expanding=self.summary_label),
            self.table,
            self._row_controls,
            self.chart,
        )
        layout.setStretchFactor(self.table, 3)
        layout.setStretchFactor(self.chart, 2)
        self.setLayout(layout)

        session.dataset_changed.connect(lambda: setattr(self, "_findings_key", ()))
        self.table.row_selected.connect(self._select_series)
        self.table.clicked.connect(self._toggle_tick)
        self.table.activated.connect(self._open_row)
        self.note_edit.editingFinished.connect(self._save_note)

    def show_plan(self, plan: Plan) -> None:
        class_letters = self.view_options.class_letters
        key = plan.result, plan.panel, get_money_measure(plan), class_letters

        def show_findings(findings: pd.DataFrame) -> None:
            self._findings, self._findings_key = findings, key
            self._show_table(plan)

        if key == self._findings_key:
            self._show_table(plan)
        else:
            self._row_controls.setEnabled(False)
            self.worker.start_job(
                lambda _: build_review_table(plan, compute_class_mask(plan, class_letters)),
                show_findings,
                self.session.failed.emit,
            )

    def _show_table(self, plan: Plan) -> None:
        table = attach_marks(self._findings, plan)
        reviewed_count = int(table["Reviewed"].sum())
        measure_label = plan.base_plan.get_measure_label(get_money_measure(plan)).lower()
        self.summary_label.setText(
            f"{reviewed_count} of {len(table)} reviewed. Amounts are in {measure_label}."
            if len(table)
            else "Nothing stands out. After an update, this lists the largest misses and changes."
        )
        self.progress_bar.setRange(0, max(1, len(table)))
        self.progress_bar.setValue(reviewed_count)
        table = table[["Reviewed", "Series", "Class", "Why", "Note", "At stake"]]
        selection = self.session.get_valid_selection(plan.panel)
        self._is_refreshing = True
        if not table.equals(self.table.source_frame):
            self.table.show_frame(table, {"Reviewed": lambda is_reviewed: "☑" if is_reviewed else "☐"})
        is_listed = selection.columns is None and selection.row in table.index
        if is_listed:
            self.table.select_row_by_label(selection.row)
        else:
            self.table.setCurrentIndex(QModelIndex())
        self._is_refreshing = False
        self._row_controls.setEnabled(is_listed)
        self.note_edit.setText(table.at[selection.row, "Note"] if is_listed else "")
        self.chart.show_selection(plan, self.view_options.period, self.view_options.measure)

    def _select_series(self, series_index: int) -> None:
        if not self._is_refreshing:
            self.session.set_selection(Selection(None, int(series_index)))

    def _store_mark(self, is_reviewed: bool | None) -> None:
        """None keeps the tick as it is."""
        if (series_index := self.table.current_row_label) is None or not self.session.plan:
            return
        row = self.table.source_frame.loc[series_index]
        mark = self.note_edit.text().strip(), bool(row["Reviewed"] if is_reviewed is None else is_reviewed)
        if mark != (row["Note"], row["Reviewed"]):
            scope = convert_selection_to_scope(self.plan.panel, Selection(None, int(series_index)))
            self.session.set_plan_config(mark_series(self.plan, scope, *mark))

    def _open_row(self, index: QModelIndex) -> None:
        if index.column():
            self.worksheet_requested.emit()

    def _save_note(self) -> None:
        self._store_mark(None)

    def _toggle_tick(self, index: QModelIndex) -> None:
        if index.column() == 0:
            self._store_mark(not self.table.frame_model.get_value(index.row(), 0))

    def _tick_and_advance(self) -> None:
        self._store_mark(True)
        frame = self.table.frame_model.frame
        rows = np.roll(np.arange(len(frame)), -self.table.currentIndex().row())
        for row in rows[~frame["Reviewed"].to_numpy()[rows]][:1]:
            self.table.select_row_by_label(frame.index[row])
