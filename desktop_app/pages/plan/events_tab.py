"""The Events tab: the calendar of promotions and other events, with their measured uplifts."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from core.common.formatting import format_localized
from core.common.notices import InputError
from core.common.progress import Progress
from core.pipeline.planning_config import PlanConfig
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import convert_scope_to_selection
from core.planning import event_calendar
from core.planning.override_parser import parse_number
from core.planning.plan import Plan
from core.timeseries.dates import DAY
from desktop_app.pages.plan.plan_chart import PlanChart
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.state.settings import read_setting
from desktop_app.widgets.controls.basics import (
    create_button,
    create_column,
    create_label,
    create_line_edit,
    create_row,
)
from desktop_app.widgets.controls.date_edit import DateEdit
from desktop_app.widgets.tables.frame_view import FrameView

USAGE_HINT = (
    "An event covers the selection. Past ones are measured, and left out of the baseline. Future ones of the same "
    "name get that uplift, unless you type one. Leave out what the sales files already mark."
)
PLANNING_DAYS = 3 * 366


class EventsTab(PlanTab):
    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        self._edit_worker = Worker(self)
        self.chart = PlanChart(session)
        self.table = FrameView(
            "Events",
            is_sortable=True,
            allows_multiple_rows=True,
            empty_text="Name a promotion above and press Add, or import a calendar.",
        )
        self.name_edit = create_line_edit("Event", "Name")
        self.start_date_edit = DateEdit("First day")
        self.end_date_edit = DateEdit("Last day")
        self.uplift_edit = create_line_edit("Uplift", "Uplift, %")
        self.uplift_edit.setMaximumWidth(90)
        self.add_button = create_button("Add", self._add_event, is_primary=True)
        self.import_button = create_button("Import…", self._import_events)
        self.import_button.setToolTip(
            "A table with Event, Start, End, an optional Uplift, and any columns of the sales."
        )
        self.remove_button = create_button("Remove the selected", self._remove_events)
        form_row = create_row(
            self.name_edit, self.start_date_edit, create_label("to", word_wrap=False), self.end_date_edit,
            self.uplift_edit, self.add_button, expanding=self.name_edit,
        )  # fmt: skip
        layout = create_column(
            create_label(USAGE_HINT, "quiet"),
            self.chart,
            form_row,
            self.problem_banner,
            self.table,
            create_row(self.import_button, self.remove_button, None),
        )
        layout.setStretchFactor(self.chart, 1)
        layout.setStretchFactor(self.table, 1)
        self.setLayout(layout)
        self.uplift_edit.returnPressed.connect(self._add_event)
        self.table.activated.connect(self._copy_event_to_form)

    def show_plan(self, plan: Plan) -> None:
        first_date, last_date = plan.panel.history_edges[0], plan.horizon_start + PLANNING_DAYS * DAY
        self.start_date_edit.set_allowed_range(first_date, last_date, plan.actuals_end)
        self.end_date_edit.set_allowed_range(first_date, last_date, plan.actuals_end + 6 * DAY)
        series_mask = plan.panel.build_selection_mask(self.session.get_valid_selection(plan.panel))
        self.worker.start_job(
            lambda _: event_calendar.build_event_table(plan, series_mask),
            self.table.show_frame,
            self.session.failed.emit,
        )
        self.chart.show_selection(plan, self.view_options.period, self.view_options.measure)

    def _commit_in_job(self, build_config: Callable[[Plan, Progress], PlanConfig]) -> None:
        """Measuring an uplift can take seconds, so the plan is built once in a job, which memoises it."""
        plan = self.plan

        def validate_config(progress: Progress) -> PlanConfig:
            return plan.apply_validated_config(build_config(plan, progress)).plan_config

        def commit_config(plan_config: PlanConfig) -> None:
            if self.session.plan_config is plan.plan_config:
                with self.report_input_errors():
                    self.session.set_plan_config(plan_config)
            elif self.session.plan:
                self._commit_in_job(build_config)

        self._edit_worker.start_job(validate_config, commit_config, self.problem_banner.show_message)

    def _add_event(self) -> None:
        with self.report_input_errors():
            text = self.uplift_edit.text().strip().removesuffix("%")
            event = event_calendar.create_event(
                self.name_edit.text(),
                self.scope,
                self.start_date_edit.selected_date,
                self.end_date_edit.selected_date,
                parse_number(text) if text else None,
            )
            self._commit_in_job(lambda plan, _: event_calendar.add_events(plan.plan_config, [event]))

    def _import_events(self) -> None:
        file_name, _ = QFileDialog.getOpenFileName(self, "Import events", read_setting("folder", ""))
        parse_options = self.session.config.parse_options

        def add_file_events(plan: Plan, progress: Progress) -> PlanConfig:
            events = event_calendar.read_events(Path(file_name), plan, parse_options, progress)
            return event_calendar.add_events(plan.plan_config, events)

        if file_name:
            self._commit_in_job(add_file_events)

    def _remove_events(self) -> None:
        with self.report_input_errors():
            if not (
                events := [self.plan.plan_config.events[index] for index in self.table.selected_row_labels]
            ):
                raise InputError("Select one or more events first.")
            self._commit_in_job(lambda plan, _: plan.plan_config.remove_records(*events))

    def _copy_event_to_form(self) -> None:
        """Adding it again, with another uplift, then replaces it."""
        event = self.plan.plan_config.events[self.table.current_row_label]
        self.name_edit.setText(event.name)
        self.start_date_edit.set_date(parse_timestamp(event.start))
        self.end_date_edit.set_date(parse_timestamp(event.stop) - DAY)
        self.uplift_edit.setText(
            "" if event.uplift_percent is None else format_localized(event.uplift_percent, "g")
        )
        self.session.set_selection(convert_scope_to_selection(self.plan.panel, event.scope))
