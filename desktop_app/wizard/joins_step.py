"""Step 3: the join columns and match rate of each side table and holiday table, and the inventory columns."""

from functools import partial

from PySide6.QtWidgets import QLayout

from core.common.formatting import format_localized
from core.ingestion.config import DATE_JOIN_TARGET, INVENTORY_ROLES, FileRole
from core.ingestion.inference.inventory_columns import FIELDS_BY_ROLE, PARAMETER_FIELDS
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS
from desktop_app.widgets.controls.basics import ValueComboBox, create_column, create_label, create_row
from desktop_app.wizard.step import StepFormLayout, WizardStep


class JoinsStep(WizardStep):
    title = "Joins"
    prompt = "How does each other table line up with the sales?"

    def build_content(self) -> QLayout:
        import_config = self.import_preview.import_config
        form = StepFormLayout()
        for table_name in import_config.list_files_with_role(FileRole.SIDE):
            self._add_side_table_section(form, table_name)
        for table_name in import_config.list_files_with_role(FileRole.HOLIDAYS):
            self._add_holiday_table_section(form, table_name)
        for role in INVENTORY_ROLES:
            for table_name in import_config.list_files_with_role(role):
                self._add_inventory_section(form, table_name, role)
        if not form.rowCount():
            return create_column(create_label("There are no side tables or holiday tables to join."))
        return form

    def _add_side_table_section(self, form: StepFormLayout, table_name: str) -> None:
        preview = self.import_preview
        form.add_heading(table_name)
        match_rate = self._format_match_rate(table_name)
        status = f"Matches {match_rate} of the rows with sales." if match_rate else "Not joined."
        form.addRow(create_label(status, "quiet"))

        targets_by_column = preview.import_config.joins.get(table_name, {})
        for column_name in targets_by_column:
            self._add_target_field(form, table_name, targets_by_column, column_name)

        candidate_names = list(preview.tables[table_name].columns)[:MAX_INFERENCE_COLUMNS]
        unjoined_names = [name for name in candidate_names if name not in targets_by_column]
        if unjoined_names and preview.dataset:
            form.addRow(self._create_new_join_row(table_name, targets_by_column, unjoined_names))

    def _add_holiday_table_section(self, form: StepFormLayout, table_name: str) -> None:
        form.add_heading(table_name)
        if match_rate := self._format_match_rate(table_name):
            status = f"Joined by date and place. {match_rate} of its rows apply to these series."
            form.addRow(create_label(status, "quiet"))

    def _add_inventory_section(self, form: StepFormLayout, table_name: str, role: FileRole) -> None:
        """Offer the table's columns for each key of the series and each field of ``role``."""
        preview = self.import_preview
        form.add_heading(f"{table_name}: {role.label}")
        if not preview.dataset:
            return
        records = (table for table in preview.dataset.inventory if table.file_name == table_name)
        column_names = next((table.column_names for table in records), {})
        options = {"": "None"} | {
            name: name for name in list(preview.tables[table_name].columns)[:MAX_INFERENCE_COLUMNS]
        }
        joins = preview.import_config.joins.get(table_name, {})
        key_columns = {key: column_names[key] for key in preview.dataset.panel.keys if key in column_names}
        key_columns |= {key: name for name, key in joins.items()}

        def set_key_column(key: str, name: str) -> None:
            targets = {column: each for each, column in (key_columns | {key: name}).items() if column}
            self.emit_config_changes(joins={table_name: targets})

        for key in map(str, preview.dataset.panel.keys):
            form.add_combo_box(
                key, options, key_columns.get(key, ""), partial(set_key_column, key), f"{table_name}: {key}"
            )
        for field in (
            reversed(FIELDS_BY_ROLE[role]) if role is not FileRole.ITEM_PARAMETERS else FIELDS_BY_ROLE[role]
        ):
            if role is FileRole.STOCK and field in PARAMETER_FIELDS and field not in column_names:
                continue
            form.add_combo_box(
                field.label,
                options,
                column_names.get(field, preview.import_config.inventory_columns.get(field, "")),
                lambda name, field=field: self.emit_config_changes(inventory_columns={field: name}),  # type: ignore[misc]
                f"{table_name}: {field.label}",
            )

    def _format_match_rate(self, table_name: str) -> str | None:
        """Return the table's match rate as a percentage, or None if the table is not joined."""
        dataset = self.import_preview.dataset
        if not dataset or table_name not in dataset.join_match_rates:
            return None
        return format_localized(dataset.join_match_rates[table_name], ".1%")

    def _build_target_options(self) -> dict[str | None, str]:
        dataset = self.import_preview.dataset
        column_targets = dataset.join_targets if dataset else ()
        return {
            target: "the date" if target == DATE_JOIN_TARGET else target
            for target in (DATE_JOIN_TARGET, *column_targets)
        }

    def _add_target_field(
        self, form: StepFormLayout, table_name: str, targets_by_column: dict[str, str], column_name: str
    ) -> None:
        target = targets_by_column[column_name]
        form.add_combo_box(
            f"{column_name}  matches",
            options={target: target} | self._build_target_options() | {None: "nothing (remove this match)"},
            current_value=target,
            on_selected=partial(self._set_join_target, table_name, targets_by_column, column_name),
            object_name=f"{table_name}: {column_name}",
        )

    def _create_new_join_row(
        self, table_name: str, targets_by_column: dict[str, str], unjoined_names: list[str]
    ) -> QLayout:
        """Create combo boxes for a column and its target. The pair is added once both are selected."""
        column_combo = ValueComboBox(f"{table_name}: another column", {name: name for name in unjoined_names})
        target_combo = ValueComboBox(f"{table_name}: its match", self._build_target_options())
        column_combo.setPlaceholderText("Also match…")
        target_combo.setPlaceholderText("with…")

        def add_join_column() -> None:
            if column_combo.value and target_combo.value:
                self._set_join_target(table_name, targets_by_column, column_combo.value, target_combo.value)

        column_combo.value_selected.connect(add_join_column)
        target_combo.value_selected.connect(add_join_column)
        return create_row(column_combo, target_combo)

    def _set_join_target(
        self, table_name: str, targets_by_column: dict[str, str], column_name: str, target: str | None
    ) -> None:
        """Join ``column_name`` on ``target``, or remove it from the join if ``target`` is None."""
        self.file_focused.emit(table_name)
        merged_targets = targets_by_column | {column_name: target}
        remaining_targets = {name: value for name, value in merged_targets.items() if value}
        self.emit_config_changes(joins={table_name: remaining_targets})
