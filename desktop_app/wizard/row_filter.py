"""A checkable list of one column's values, which selects the rows to include or exclude."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QWidget

from core.common.notices import format_list
from core.ingestion.config import ImportConfig
from desktop_app.widgets.controls.basics import (
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_row,
)

# The keys are field names of ImportConfig.
MODE_LABELS = {"filters": "Keep only", "excluded": "Leave out"}
MAX_DESCRIBED_VALUES = 4


class RowFilter(QWidget):
    # The argument holds changes to ``ImportConfig.filters`` and ``excluded``, as {mode: {column name: values}}.
    filters_changed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.values_by_column: dict[str, list[str]] = {}
        # Maps each mode to {column name: checked values}.
        self._checked_values: dict[str, dict[str, tuple[str, ...]]] = {mode: {} for mode in MODE_LABELS}

        self.mode_combo = ValueComboBox("Ticked values are", MODE_LABELS, "filters")
        self.mode_combo.setMinimumContentsLength(8)
        self.mode_combo.value_selected.connect(self._populate_list)
        self.column_combo = ValueComboBox("Filter column")
        self.column_combo.value_selected.connect(self._populate_list)
        self._search_edit = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self._search_edit.setAccessibleName("Search the values")
        self._search_edit.textChanged.connect(self._apply_search)
        self.value_list = QListWidget()
        self.value_list.setUniformItemSizes(True)
        self.value_list.setAccessibleName("Values to filter by")
        self.value_list.itemChanged.connect(self._handle_item_toggled)
        self._summary_label = create_label(variant="quiet")

        control_row = create_row(
            self.mode_combo,
            self.column_combo,
            self._search_edit,
            create_button("Clear", self._clear_filters),
            expanding=self._search_edit,
        )
        layout = create_column(
            create_label("Only some rows", "heading"),
            control_row,
            self.value_list,
            self._summary_label,
            expanding=self.value_list,
        )
        self.setLayout(layout)

    def set_options(self, values_by_column: dict[str, list[str]], import_config: ImportConfig) -> None:
        """Show the filters of ``import_config``. The list is rebuilt only if its contents have changed."""
        checked_values = {mode: dict(getattr(import_config, mode)) for mode in MODE_LABELS}
        have_filters_changed = checked_values != self._checked_values
        have_columns_changed = values_by_column != self.values_by_column
        self._checked_values = checked_values
        if have_columns_changed:
            self.values_by_column = values_by_column
            column_name = self.column_combo.value
            if column_name not in values_by_column:
                column_name = next(iter(values_by_column), None)
            self.column_combo.set_options({name: name for name in values_by_column}, column_name)
        if have_filters_changed or have_columns_changed:
            self._populate_list()
        self._summary_label.setText(self._describe_filters())

    def _describe_filters(self) -> str:
        sentences = [
            f"{mode_label} {column_name}: {format_list(values, MAX_DESCRIBED_VALUES)}."
            for mode, mode_label in MODE_LABELS.items()
            for column_name, values in self._checked_values[mode].items()
        ]
        return " ".join(sentences) or "Nothing is ticked, so all rows are kept."

    def _get_items(self) -> list[QListWidgetItem]:
        return [self.value_list.item(index) for index in range(self.value_list.count())]

    def _populate_list(self) -> None:
        column_name = self.column_combo.value
        checked_values = self._checked_values[self.mode_combo.value].get(column_name, ())
        with QSignalBlocker(self.value_list):
            self.value_list.clear()
            self.value_list.addItems(self.values_by_column.get(column_name, []))
            for item in self._get_items():
                is_checked = item.text() in checked_values
                item.setCheckState(Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked)
        self._apply_search()

    def _apply_search(self) -> None:
        query = self._search_edit.text().casefold()
        for item in self._get_items():
            item.setHidden(query not in item.text().casefold())

    def _handle_item_toggled(self) -> None:
        mode = self.mode_combo.value
        column_name = self.column_combo.value
        values = tuple(
            item.text() for item in self._get_items() if item.checkState() == Qt.CheckState.Checked
        )
        if values:
            self._checked_values[mode][column_name] = values
        else:
            self._checked_values[mode].pop(column_name, None)
        self.filters_changed.emit({mode: {column_name: values or None}})

    def _clear_filters(self) -> None:
        changes = {mode: dict.fromkeys(column_names) for mode, column_names in self._checked_values.items()}
        self.filters_changed.emit(changes)
