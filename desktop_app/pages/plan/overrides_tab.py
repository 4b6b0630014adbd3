"""The Overrides tab: the plan's new items and overrides, and the audit log."""

from core.common.notices import InputError, format_count
from core.pipeline.planning_config import Override
from core.planning.plan import Plan
from core.planning.worksheet_edits import replace_reasons
from core.reporting.plan_tables import build_audit_log_table, build_decisions_table
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import create_button, create_column, create_label, create_row
from desktop_app.widgets.controls.plan_selectors import ReasonComboBox
from desktop_app.widgets.tables.frame_view import FrameView


class OverridesTab(PlanTab):
    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        self.description_label = create_label()
        self.overrides_table = FrameView(
            "Overrides",
            allows_multiple_rows=True,
            empty_text="Overrides, events and new items are listed here.",
        )
        self.audit_log_table = FrameView(
            "Audit trail", empty_text="Every change that you make is recorded here."
        )
        self.remove_button = create_button("Remove the selected", self._remove_selected_decision)
        self.reason_combo = ReasonComboBox()
        self.reason_button = create_button("Give reason", self._give_reason)
        header_row = create_row(
            self.description_label,
            self.reason_combo,
            self.reason_button,
            self.remove_button,
            expanding=self.description_label,
        )
        audit_log_heading = create_label("Audit trail", "heading")
        self.setLayout(
            create_column(
                header_row, self.problem_banner, self.overrides_table, audit_log_heading, self.audit_log_table
            )
        )
        self.overrides_table.row_selected.connect(lambda: self.remove_button.setEnabled(True))

    def show_plan(self, plan: Plan) -> None:
        self.overrides_table.show_frame(build_decisions_table(plan))
        self.audit_log_table.show_frame(build_audit_log_table(plan))
        self.remove_button.setEnabled(self.overrides_table.current_row_label is not None)
        self.description_label.setText(_describe_overrides(plan))

    def _remove_selected_decision(self) -> None:
        if decisions := [self.plan.decisions[index] for index in self.overrides_table.selected_row_labels]:
            with self.report_input_errors():
                self.session.set_plan_config(self.plan.plan_config.remove_records(*decisions))

    def _give_reason(self) -> None:
        with self.report_input_errors():
            decisions = (self.plan.decisions[index] for index in self.overrides_table.selected_row_labels)
            if not (overrides := [decision for decision in decisions if isinstance(decision, Override)]):
                raise InputError("Select one or more overrides first.")
            self.session.set_plan_config(
                replace_reasons(self.plan.plan_config, overrides, self.reason_combo.currentText())
            )


def _describe_overrides(plan: Plan) -> str:
    if not plan.is_adjusted:
        return "There are no overrides. Type over a number in the worksheet."
    description = "They apply from top to bottom."
    if skipped_count := len(plan.skipped_decisions):
        description += f" {format_count(skipped_count, 'of them', 'of them')} cannot be applied."
    return description
