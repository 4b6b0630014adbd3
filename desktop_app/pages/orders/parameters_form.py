"""Edits the order parameters of an item, of a group that it belongs to, or the defaults."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout

from core.common.notices import InputError
from core.ingestion.config import InventoryField
from core.ingestion.inference.inventory_columns import PARAMETER_FIELDS
from core.pipeline.scopes import Scope, format_scope
from core.pipeline.series_lookup import build_scopes
from core.replenishment.editing import format_setting, set_item_setting
from core.replenishment.inputs import OBJECTIVES_BY_FIELD
from core.replenishment.orders import OrderPlan
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    STRETCH,
    ScrollPane,
    ValueComboBox,
    create_column,
    create_label,
    create_line_edit,
)

Field = InventoryField
DEFAULT_SCOPE_LABEL = "Items without a value of their own"
USAGE_HINT = "Grey values are in use. Type to replace one, such as 10 days or 98%; clear it to go back."
TOOLTIPS = {
    Field.REVIEW_PERIOD: "The time between two orders.",
    Field.SERVICE_LEVEL: "The share of review periods that end without a shortage.",
    Field.FILL_RATE: "The share of demand that is met from stock.",
    Field.HOLDING_COST: "The cost of holding one unit for one period of the sales.",
    Field.SHORTAGE_COST: "The cost of being one unit short.",
}


class ParametersForm(ScrollPane):
    edited = Signal()
    failed = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._orders: OrderPlan | None = None
        self._series_index: int | None = None
        self.scope_combo = ValueComboBox("Apply to")
        self.shortage_combo = ValueComboBox(
            "Every shortage", {False: "Is a lost sale", True: "Is backordered"}
        )
        self.edits = {field: create_line_edit(field.label) for field in (Field.ON_HAND, *PARAMETER_FIELDS)}
        form = QFormLayout()
        form.setVerticalSpacing(4)
        form.addRow("Apply to", self.scope_combo)
        for field, edit in self.edits.items():
            edit.setToolTip(TOOLTIPS.get(field, ""))
            edit.editingFinished.connect(partial(self._store_setting, field))
            form.addRow(field.label, edit)
        form.addRow("Every shortage", self.shortage_combo)
        self.set_content(create_column(form, create_label(USAGE_HINT, "quiet"), STRETCH))
        self.scope_combo.value_selected.connect(self._show_values)
        self.shortage_combo.value_selected.connect(self._set_backorders)

    def show_item(self, orders: OrderPlan | None, series_index: int | None) -> None:
        """The kind of scope stays as it was, so that one group after another can be edited."""
        self._orders, self._series_index = orders, series_index
        if not orders:
            return
        scopes = _list_scopes(orders, series_index)
        previous_columns = None if self.scope_combo.count() < 2 else _list_columns(self.scope_combo.value)
        scope = next((each for each in scopes if _list_columns(each) == previous_columns), next(iter(scopes)))
        self.scope_combo.set_options(scopes, scope)
        self.shortage_combo.set_value(orders.supply.has_backorders)
        self._show_values()

    def select_defaults(self) -> None:
        self.scope_combo.set_value(())
        self._show_values()

    def _show_values(self) -> None:
        orders, row, scope = self._orders, self._series_index, self.scope_combo.value
        assert orders
        period = orders.plan.panel.period
        settings = {
            each.field: each for each in self._session.plan_config.orders.settings if each.scope == scope
        }
        is_item = row is not None and self.scope_combo.currentIndex() == 0
        for field, edit in self.edits.items():
            setting = settings.get(field)
            if not edit.isModified():
                edit.setText(
                    (setting.text or format_setting(field, setting.number, period)) if setting else ""
                )
            edit.setPlaceholderText(
                _format_current_value(orders, row, field) if is_item and row is not None else ""
            )
        self.edits[Field.ON_HAND].setEnabled(is_item)

    def _store_setting(self, field: Field) -> None:
        edit = self.edits[field]
        if not (edit.isModified() and self._orders):
            return
        edit.setModified(False)
        period = self._orders.plan.panel.period
        try:
            plan_config = set_item_setting(
                self._session.plan_config, self.scope_combo.value, field, edit.text(), period
            )
        except InputError as error:
            self._show_values()
            self.failed.emit(str(error))
            return
        self.edited.emit()
        self._session.set_plan_config(plan_config)

    def _set_backorders(self, has_backorders: bool) -> None:
        plan_config = self._session.plan_config
        message = "Shortages are backordered" if has_backorders else "Shortages are lost sales"
        orders = replace(plan_config.orders, has_backorders=has_backorders)
        self._session.set_plan_config(plan_config.record_changes((message, ""), orders=orders))


def _list_columns(scope: Scope) -> list[str]:
    return [column for column, _ in scope]


def _list_scopes(orders: OrderPlan, series_index: int | None) -> dict[Scope, str]:
    """Return the label of the item's own scope, of each of its groups, and of the defaults."""
    panel = orders.plan.panel
    scopes: dict[Scope, str] = {}
    if series_index is not None:
        scopes[build_scopes(panel, None, np.array([series_index]))[0]] = "This item"
        labels = [
            (Field.SUPPLIER.value, orders.parameters.suppliers[series_index]),
            *panel.labels.iloc[series_index].items(),
        ]
        for column, label in labels:
            scope = ((str(column), label),)
            if (
                isinstance(label, str)
                and label
                and f"All of {format_scope(scope)}".lower() not in map(str.lower, scopes.values())
            ):
                scopes.setdefault(scope, f"All of {format_scope(scope)}")
    scopes.setdefault((), DEFAULT_SCOPE_LABEL)
    return scopes


def _format_current_value(orders: OrderPlan, series_index: int, field: Field) -> str:
    parameters = orders.parameters
    if field is Field.SUPPLIER:
        return parameters.suppliers[series_index]
    if (
        OBJECTIVES_BY_FIELD.get(field, parameters.objectives[series_index])
        != parameters.objectives[series_index]
    ):
        return ""
    values = {Field.ON_HAND: orders.supply.on_hand, Field.UNIT_COST: orders.unit_costs}.get(
        field, parameters[field]
    )
    return format_setting(field, values[series_index], orders.plan.panel.period)
