"""Step 2: the date column, the value column, the key columns and the roles of the other columns."""

from functools import partial

from PySide6.QtWidgets import QLayout

from core.ingestion.config import (
    DATE_FROM_HEADERS,
    VALUE_FROM_CELLS,
    VALUE_FROM_COLUMNS,
    VALUE_FROM_ROW_COUNT,
    ColumnRole,
    FileRole,
)
from core.ingestion.reshaping.sections import SECTION_COLUMN_NAME
from core.ingestion.reshaping.stacking import FILE_COLUMN_NAME
from core.ingestion.tables.table import Table
from desktop_app.widgets.controls.basics import format_tooltip
from desktop_app.wizard.step import StepFormLayout, WizardStep

# These are listed beside the members of ColumnRole, but are stored in ``ImportConfig.by`` and ``products``.
KEY_ROLE = "key"
PRODUCT_ROLE = "product"
ROLE_LABELS = {role: role.label.capitalize() for role in ColumnRole}
ROLE_TOOLTIP = (
    "Known ahead: you have its future values, as with planned prices. History only: you do not. "
    "Fixed attribute: it describes a series, as a store's size does. Weight: how much a row counts in WMAE."
)
MAX_LISTED_COLUMNS = 200


class ColumnsStep(WizardStep):
    title = "Columns"
    prompt = "Which column is the date, what should be forecast, and what tells one series from another?"

    def build_content(self) -> QLayout:
        form = StepFormLayout()
        history_table = self.import_preview.history_table
        if history_table is None:
            return form
        column_names = self._list_history_columns(history_table)
        form.add_heading(history_table.name)
        self._add_date_and_value_fields(form, column_names)
        self._add_history_role_fields(form, history_table.name, column_names)
        self._add_side_table_role_fields(form)
        return form

    def _list_history_columns(self, history_table: Table) -> list[str]:
        """Return the names of the columns to list in the form, which exclude the period columns."""
        preview = self.import_preview
        import_config = preview.import_config
        column_names = [name for name in history_table.columns if name not in preview.period_column_names]
        column_names = column_names[:MAX_LISTED_COLUMNS]
        if import_config.date == DATE_FROM_HEADERS and preview.dataset:
            key_names = import_config.by or ()
            return [
                name
                for name in column_names
                if name in key_names or (history_table.name, name) in import_config.roles
            ]
        return column_names

    def _add_date_and_value_fields(self, form: StepFormLayout, column_names: list[str]) -> None:
        import_config = self.import_preview.import_config
        is_wide_format = import_config.date == DATE_FROM_HEADERS
        column_options = {name: name for name in column_names}

        date_options = column_options
        if is_wide_format or self.import_preview.period_column_names:
            date_options = {DATE_FROM_HEADERS: "The column headers"} | column_options
        form.add_combo_box("Date", date_options, import_config.date, self._set_date_column)

        if is_wide_format:
            value_options = {VALUE_FROM_CELLS: "The cells"}
        else:
            value_options = column_options | {
                VALUE_FROM_ROW_COUNT: "The number of rows",
                VALUE_FROM_COLUMNS: "Several columns, one per product",
            }
        form.add_combo_box("Value to forecast", value_options, import_config.value, self._set_value_column)

    def _add_history_role_fields(
        self, form: StepFormLayout, table_name: str, column_names: list[str]
    ) -> None:
        import_config = self.import_preview.import_config
        has_multiple_files = len(import_config.list_files_with_role(FileRole.HISTORY)) > 1
        if has_multiple_files and FILE_COLUMN_NAME not in column_names:
            column_names = [*column_names, FILE_COLUMN_NAME]
        if SECTION_COLUMN_NAME in (import_config.by or ()) and SECTION_COLUMN_NAME not in column_names:
            column_names = [SECTION_COLUMN_NAME, *column_names]
        role_options = {KEY_ROLE: "Identifies a series"} | ROLE_LABELS
        if import_config.value == VALUE_FROM_COLUMNS:
            role_options = {PRODUCT_ROLE: "A product to forecast"} | role_options
        for column_name in column_names:
            if column_name not in (import_config.date, import_config.value):
                role = self._get_history_column_role(table_name, column_name)
                self._add_role_field(form, table_name, column_name, options=role_options, role=role)

    def _get_history_column_role(self, table_name: str, column_name: str) -> str | None:
        """Return the role to display, or None if loading failed and the column has no role yet."""
        import_config = self.import_preview.import_config
        if column_name in (import_config.products or ()):
            return PRODUCT_ROLE
        if column_name in (import_config.by or ()):
            return KEY_ROLE
        if role := import_config.roles.get((table_name, column_name)):
            return role
        return ColumnRole.IGNORED if self.import_preview.dataset else None

    def _add_side_table_role_fields(self, form: StepFormLayout) -> None:
        import_config = self.import_preview.import_config
        for table_name in import_config.joins:
            column_names = [column for table, column in import_config.roles if table == table_name]
            if column_names:
                form.add_heading(table_name)
            for column_name in column_names[:MAX_LISTED_COLUMNS]:
                role = import_config.roles[table_name, column_name]
                self._add_role_field(form, table_name, column_name, options=ROLE_LABELS, role=role)

    def _add_role_field(
        self, form: StepFormLayout, table_name: str, column_name: str, options: dict, role: str | None
    ) -> None:
        combo_box = form.add_combo_box(
            column_name,
            options=options,
            current_value=role,
            on_selected=partial(self._set_column_role, table_name, column_name),
            object_name=f"{table_name}: {column_name}",
        )
        combo_box.setToolTip(format_tooltip(ROLE_TOOLTIP))

    def _get_explicit_keys_without(self, column_name: str) -> tuple[str, ...] | None:
        """Return the keys that the user set, without ``column_name``, or None if the keys are inferred."""
        key_names = self.import_preview.config.import_config.by
        if key_names is None:
            return None
        return tuple(name for name in key_names if name != column_name)

    def _set_date_column(self, column_name: str) -> None:
        key_names = self._get_explicit_keys_without(column_name)
        if column_name == DATE_FROM_HEADERS:
            self.emit_config_changes(date=column_name, by=key_names, value=None)
        else:
            self.emit_config_changes(date=column_name, by=key_names)

    def _set_value_column(self, column_name: str) -> None:
        # A switch to or from one column per product changes the table's layout, so the keys are inferred again.
        is_layout_change = VALUE_FROM_COLUMNS in (column_name, self.import_preview.import_config.value)
        key_names = None if is_layout_change else self._get_explicit_keys_without(column_name)
        self.emit_config_changes(value=column_name, products=None, by=key_names)

    def _set_column_role(self, table_name: str, column_name: str, role: str) -> None:
        self.file_focused.emit(table_name)
        history_table = self.import_preview.history_table
        is_history_column = False
        if history_table and table_name == history_table.name:
            is_history_column = True
            self._update_product_columns(history_table, column_name, is_product=role == PRODUCT_ROLE)
        if role == PRODUCT_ROLE:
            return

        key_names = self.import_preview.import_config.by or ()
        if role == KEY_ROLE:
            self.emit_config_changes(by=key_names if column_name in key_names else (*key_names, column_name))
            return

        changes: dict[str, object] = {
            "roles": {(table_name, column_name): role},
            "filters": {column_name: None},
            "excluded": {column_name: None},
        }
        if is_history_column and column_name in key_names:
            changes["by"] = tuple(name for name in key_names if name != column_name)
        self.emit_config_changes(**changes)

    def _update_product_columns(self, history_table: Table, column_name: str, is_product: bool) -> None:
        """Add ``column_name`` to the product columns or remove it, preserving the table's column order."""
        product_names = set(self.import_preview.import_config.products or ())
        if is_product == (column_name in product_names):
            return
        product_names ^= {column_name}
        self.emit_config_changes(
            value=VALUE_FROM_COLUMNS,
            products=tuple(name for name in history_table.columns if name in product_names),
        )
