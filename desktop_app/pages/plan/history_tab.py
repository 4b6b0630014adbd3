"""The History tab: accepts, rejects and types the corrections that the models learn from."""

from functools import partial

import numpy as np

from core.common.notices import InputError
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import convert_scope_to_selection
from core.pipeline.series_settings import CorrectionAction, HistoryCorrection
from core.planning.history_review import HistoryReview, decide_corrections, review_history
from core.planning.override_parser import parse_typed_override
from core.planning.plan import Plan
from core.timeseries.dates import DAY, SECOND
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.session import Session
from desktop_app.theme import get_line_color
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart
from desktop_app.widgets.controls.basics import (
    create_button,
    create_column,
    create_label,
    create_line_edit,
    create_row,
)
from desktop_app.widgets.controls.date_edit import DateEdit
from desktop_app.widgets.tables.frame_view import FrameView

USAGE_HINT = "Corrections change what the models learn from. Actuals and reports stay as they are."


class HistoryTab(PlanTab):
    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        self._corrections: list[HistoryCorrection] = []
        self.chart = TimeChart("History")
        self.table = FrameView(
            "Corrections",
            is_sortable=True,
            allows_multiple_rows=True,
            empty_text="Nothing is corrected. To correct a period, enter its dates above.",
        )
        self.start_date_edit = DateEdit("First day")
        self.end_date_edit = DateEdit("Last day")
        self.amount_edit = create_line_edit("Corrected value", "1200, -50, -10%, or empty to ignore")
        self.amount_edit.setToolTip("The value of each period. With none, the periods are not learnt from.")
        self.note_edit = create_line_edit("Note", "Note (optional)")
        self.correct_button = create_button("Correct", self._correct_date_range, is_primary=True)
        self.accept_button = create_button("Accept", partial(self._decide_rows, "ignore"))
        self.accept_button.setToolTip("The selected rows are not learnt from, now or after an update.")
        self.reject_button = create_button("Reject", partial(self._decide_rows, "keep"))
        self.reject_button.setToolTip("The selected rows are learnt from as they are.")
        self.remove_button = create_button("Remove mine", self._remove_rows)
        range_row = create_row(
            create_label("From", word_wrap=False), self.start_date_edit, create_label("to", word_wrap=False),
            self.end_date_edit, self.amount_edit, self.correct_button, expanding=self.amount_edit,
        )  # fmt: skip
        decision_row = create_row(
            self.note_edit,
            self.accept_button,
            self.reject_button,
            self.remove_button,
            expanding=self.note_edit,
        )
        layout = create_column(
            create_label(USAGE_HINT, "quiet"),
            self.chart,
            range_row,
            decision_row,
            self.problem_banner,
            self.table,
        )
        layout.setStretchFactor(self.chart, 1)
        layout.setStretchFactor(self.table, 1)
        self.setLayout(layout)

        self.amount_edit.returnPressed.connect(self._correct_date_range)
        self.table.clicked.connect(self._copy_row_dates)
        self.table.activated.connect(self._open_row_series)
        self.chart.date_clicked.connect(lambda date: self._set_dates(date, date))

    def show_plan(self, plan: Plan) -> None:
        compute_mask = self.defer_series_mask(plan)
        panel = plan.panel
        for date_edit in (self.start_date_edit, self.end_date_edit):
            date_edit.set_allowed_range(
                panel.history_edges[0], plan.horizon_start - SECOND, panel.history_edges[-2]
            )

        def show_review(review: HistoryReview) -> None:
            self._corrections = review.corrections
            self.table.show_frame(review.table[[*review.table.columns.drop("Actuals"), "Actuals"]])
            dates = panel.dates[: panel.history_length]
            lines = [ChartLine("Actuals", dates, review.actuals, "history")]
            if not np.allclose(review.corrected_values, review.actuals, equal_nan=True):
                lines.append(
                    ChartLine("Corrected", dates, review.corrected_values, get_line_color(0), is_dashed=True)
                )
            if review.hidden_mask.any():
                hidden_values = np.where(review.hidden_mask, review.actuals, np.nan)
                lines.append(
                    ChartLine(
                        "Not learnt from, wholly or in part",
                        dates,
                        hidden_values,
                        get_line_color(1),
                        is_scatter=True,
                    )
                )
            self.chart.show_lines(
                lines, panel.period, f"{plan.base_plan.value_label} per {panel.period.noun}"
            )

        self.worker.start_job(
            lambda _: review_history(plan, compute_mask()), show_review, self.session.failed.emit
        )

    def _get_selected_corrections(self) -> list[HistoryCorrection]:
        if not (corrections := [self._corrections[index] for index in self.table.selected_row_labels]):
            raise InputError("Select one or more rows first. Ctrl+A selects them all.")
        return corrections

    def _decide_rows(self, action: CorrectionAction) -> None:
        with self.report_input_errors():
            self._commit_decision(self._get_selected_corrections(), action, 0)

    def _remove_rows(self) -> None:
        with self.report_input_errors():
            plan_config = self.plan.plan_config
            corrections = [
                record
                for record in self._get_selected_corrections()
                if record in plan_config.history_corrections
            ]
            if not corrections:
                raise InputError("These corrections are automatic. Reject them to learn from the actuals.")
            self.session.set_plan_config(plan_config.remove_records(*corrections))

    def _correct_date_range(self) -> None:
        with self.report_input_errors():
            calendar = self.plan.panel.calendar
            days = np.array(
                [self.start_date_edit.selected_date, self.end_date_edit.selected_date + DAY], "datetime64[s]"
            )
            if days[1] <= days[0]:
                raise InputError("The last day is before the first.")
            first_number, last_number = calendar.compute_period_numbers(days - np.array([0, 1]) * SECOND)
            start, stop = (
                calendar.compute_start_dates(np.array([first_number, last_number + 1])).astype(str).tolist()
            )
            text = self.amount_edit.text().strip()
            action: CorrectionAction
            action, amount = "ignore", 0.0
            if text:
                action, amount = parse_typed_override(text)
            self._commit_decision([HistoryCorrection(self.scope, start, stop, "ignore")], action, amount)

    def _commit_decision(
        self, corrections: list[HistoryCorrection], action: CorrectionAction, amount: float
    ) -> None:
        self.session.set_plan_config(
            decide_corrections(self.plan, corrections, action, amount, self.note_edit.text())
        )
        self.amount_edit.clear()
        self.note_edit.clear()

    def _set_dates(self, first_date: np.datetime64, last_date: np.datetime64) -> None:
        self.start_date_edit.set_date(first_date)
        self.end_date_edit.set_date(last_date)

    def _copy_row_dates(self) -> None:
        correction = self._corrections[self.table.current_row_label]
        self._set_dates(parse_timestamp(correction.start), parse_timestamp(correction.stop) - SECOND)

    def _open_row_series(self) -> None:
        self._copy_row_dates()
        self.session.set_selection(
            convert_scope_to_selection(self.plan.panel, self._corrections[self.table.current_row_label].scope)
        )
