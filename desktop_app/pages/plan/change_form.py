"""The form that defines one scenario change, to a future covariate or an event."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from core.common.notices import InputError
from core.pipeline.planning_config import CovariateChange
from core.pipeline.scopes import Scope
from core.planning import override_parser
from core.planning.plan import Plan
from core.planning.scenarios import list_editable_covariates
from core.timeseries.dates import DAY, SECOND
from core.timeseries.panel import Covariate
from desktop_app.widgets.controls.basics import ValueComboBox, create_label, create_line_edit, create_row
from desktop_app.widgets.controls.date_edit import DateEdit

# Maps an event's ``CovariateChange.amount`` to its label.
EVENT_STATE_LABELS = {1: "takes place", 0: "is called off"}


class CovariateChangeForm(QWidget):
    """The values of ``target_combo`` are (is_event, name) pairs.

    The new value is selected in ``value_combo`` for an event or a categorical covariate, and is typed in
    ``amount_edit`` for a numeric covariate.
    """

    def __init__(self) -> None:
        super().__init__()
        self._covariates_by_name: dict[str, Covariate] = {}
        self.target_combo = ValueComboBox("What to change")
        self.value_combo = ValueComboBox("Its new state")
        self.amount_edit = create_line_edit("Its new value", "1 or -10%")
        self.start_date_edit = DateEdit("From")
        self.end_date_edit = DateEdit("To")
        layout = create_row(
            self.target_combo,
            self.value_combo,
            self.amount_edit,
            create_label("from", word_wrap=False),
            self.start_date_edit,
            create_label("to", word_wrap=False),
            self.end_date_edit,
            expanding=self.target_combo,
        )
        self.setLayout(layout)
        self.amount_edit.setMaximumWidth(120)
        self.target_combo.value_selected.connect(self._update_value_inputs)

    def populate_options(self, plan: Plan) -> None:
        self._covariates_by_name = {covariate.name: covariate for covariate in list_editable_covariates(plan)}
        event_names = sorted({event.name for event in plan.result.history.events})
        target_options = {(False, name): name for name in self._covariates_by_name}
        target_options |= {(True, name): f"Event: {name}" for name in event_names}
        _replace_options(self.target_combo, target_options)

        first_date = plan.horizon_start
        last_date = plan.horizon_end - SECOND
        self.start_date_edit.set_allowed_range(first_date, last_date, default_date=first_date)
        self.end_date_edit.set_allowed_range(first_date, last_date, default_date=last_date)
        self._update_value_inputs()

    def build_change(self, scope: Scope) -> CovariateChange:
        """Return the form's change for the series in ``scope``. Invalid input raises an ``InputError``."""
        start_date = self.start_date_edit.selected_date
        end_date = self.end_date_edit.selected_date
        if end_date < start_date:
            raise InputError(f"The end date, {end_date}, is before the start date, {start_date}.")
        is_event, name = self.target_combo.value
        # ``end_date`` is inclusive, and ``stop`` is exclusive.
        create_change = partial(
            CovariateChange, scope=scope, start=str(start_date), stop=str(end_date + DAY), covariate_name=name
        )
        if is_event:
            return create_change(operation="set", amount=self.value_combo.value, is_event=True)
        if self._covariates_by_name[name].labels:
            return create_change(operation="set", amount=0, text_value=self.value_combo.value)
        operation, amount = override_parser.parse_typed_override(self.amount_edit.text())
        return create_change(operation=operation, amount=amount)

    def _update_value_inputs(self) -> None:
        is_event, name = self.target_combo.value or (False, "")
        value_options: dict[Any, str] = {}
        if is_event:
            value_options = EVENT_STATE_LABELS
        elif name:
            value_options = {label: label or "(none)" for label in self._covariates_by_name[name].labels}
        _replace_options(self.value_combo, value_options)
        self.value_combo.setVisible(bool(value_options))
        self.amount_edit.setVisible(not value_options)


def _replace_options(combo_box: ValueComboBox, options: dict[Any, str]) -> None:
    """Set ``options``, keeping the current value if it is one of them, and otherwise selecting the first."""
    selected_value = combo_box.value if combo_box.value in options else next(iter(options), None)
    combo_box.set_options(options, selected_value)
