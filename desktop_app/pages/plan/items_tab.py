"""The Items tab: adds a new item that copies the selection's forecast, or discontinues the selection."""

from PySide6.QtWidgets import QCheckBox, QSpinBox

from core.common.notices import InputError
from core.pipeline.planning_config import NewItem
from core.pipeline.scopes import format_scope
from core.planning.phase_out import build_phase_out
from core.planning.plan import Plan
from core.timeseries.dates import DAY, SECOND
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    STRETCH,
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_line_edit,
    create_row,
)
from desktop_app.widgets.controls.date_edit import DateEdit

MAX_RAMP_DAYS = 1000


class ItemsTab(PlanTab):
    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        self.column_combo = ValueComboBox("Kind of item")
        self.name_edit = create_line_edit("Its name", "Its name or code")
        self.share_spin_box = QSpinBox(minimum=1, maximum=1000, value=100, suffix="%")
        self.share_spin_box.setAccessibleName("Share of the pattern")
        self.start_date_edit = DateEdit("First day on sale")
        self.end_date_edit = DateEdit("Last day on sale")
        self.ramp_spin_box = _create_ramp_spin_box("Days to reach its full level")
        self.phase_out_spin_box = _create_ramp_spin_box("Days to fall to zero")
        self.successor_check_box = QCheckBox("It replaces the selection")
        self.successor_check_box.setToolTip(
            "It takes over the forecast, and inherits the history once it is on sale."
        )
        self.share_spin_box.setToolTip("Its units for each 100 of the selection's.")
        self.add_button = create_button("Add it", self._add_item, is_primary=True)
        self.discontinue_button = create_button("End it", self._add_end_override, is_primary=True)
        self._new_item_hint_label = create_label(variant="quiet")
        self._discontinue_hint_label = create_label(variant="quiet")
        self._build_layout()

    def _build_layout(self) -> None:
        new_item_row = create_row(
            create_label("New", word_wrap=False),
            self.column_combo,
            self.name_edit,
            create_label("at", word_wrap=False),
            self.share_spin_box,
            expanding=self.name_edit,
        )
        launch_row = create_row(
            create_label("From", word_wrap=False),
            self.start_date_edit,
            create_label("rising over", word_wrap=False),
            self.ramp_spin_box,
            self.successor_check_box,
            STRETCH,
            self.add_button,
        )
        launch_row.setContentsMargins(0, 0, 0, 20)
        discontinue_row = create_row(
            create_label("The last day on sale is", word_wrap=False),
            self.end_date_edit,
            create_label("falling over", word_wrap=False),
            self.phase_out_spin_box,
            self.discontinue_button,
            STRETCH,
        )
        layout = create_column(
            create_label("A new item or a successor", "section"),
            self._new_item_hint_label,
            new_item_row,
            launch_row,
            create_label("An end date", "section"),
            self._discontinue_hint_label,
            discontinue_row,
            self.problem_banner,
            STRETCH,
        )
        self.setLayout(layout)

    def show_plan(self, plan: Plan) -> None:
        scope = self.scope
        key_columns = list(plan.panel.keys)
        scope_key_columns = [column for column, _ in scope if column in key_columns]
        default_column = next(reversed(scope_key_columns or key_columns), None)
        self.column_combo.set_options({column: column for column in key_columns}, default_column)

        first_date = plan.horizon_start
        last_date = plan.horizon_end - SECOND
        self.start_date_edit.set_allowed_range(
            plan.panel.history_edges[0], last_date, default_date=first_date
        )
        # An end date on the day before the horizon sets the whole horizon to zero.
        self.end_date_edit.set_allowed_range(first_date - DAY, last_date, default_date=first_date)

        self.add_button.setEnabled(bool(key_columns and scope))
        self.discontinue_button.setEnabled(bool(scope) or plan.panel.series_count == 1)

        scope_name = format_scope(scope)
        if scope:
            new_item_hint = (
                f"It borrows the forecast and the prices of {scope_name}, wherever that is sold, "
                "until it has sales of its own. A successor takes that demand over instead."
            )
        elif key_columns:
            new_item_hint = "In the tree, pick the series or group that it is most like."
        else:
            new_item_hint = "These sales are one total, so there are no items."
        self._new_item_hint_label.setText(new_item_hint)
        if self.discontinue_button.isEnabled():
            self._discontinue_hint_label.setText(
                f"After it, the final forecast for {scope_name} is locked at zero."
            )
        else:
            self._discontinue_hint_label.setText("In the tree, pick what ends.")

    def _add_item(self) -> None:
        with self.report_input_errors():
            name = self.name_edit.text().strip()
            if not name:
                raise InputError("The new item's name is empty. Enter a name or a code.")
            new_item = NewItem(
                reference_scope=self.scope,
                column=self.column_combo.value,
                name=name,
                percent=self.share_spin_box.value(),
                start=str(self.start_date_edit.selected_date),
                ramp_days=self.ramp_spin_box.value(),
                is_successor=self.successor_check_box.isChecked(),
            )
            plan_config = self.plan.plan_config
            new_items = (*plan_config.new_items, new_item)
            self.session.set_plan_config(plan_config.record_changes((str(new_item), ""), new_items=new_items))
            self.name_edit.clear()
            self.problem_banner.show_message(
                f"{new_item}. It is now in the tree, and under Overrides.", "success"
            )

    def _add_end_override(self) -> None:
        with self.report_input_errors():
            overrides = build_phase_out(
                self.plan, self.scope, self.end_date_edit.selected_date, self.phase_out_spin_box.value()
            )
            self.session.set_plan_config(self.plan.plan_config.add_overrides(*overrides))
            self.problem_banner.show_message(f"{overrides[-1]}. It is listed under Overrides.", "success")


def _create_ramp_spin_box(name: str) -> QSpinBox:
    spin_box = QSpinBox(maximum=MAX_RAMP_DAYS, singleStep=7, suffix=" days")
    spin_box.setAccessibleName(name)
    return spin_box
