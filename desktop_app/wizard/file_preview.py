"""Shows a file's first raw lines beside its parsed rows, with controls for the delimiter and header row."""

import numpy as np
import pandas as pd
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QLayout, QPlainTextEdit, QSpinBox, QSplitter, QWidget

from core.common.formatting import format_localized
from core.common.notices import format_count
from core.ingestion.tables.table import Table
from desktop_app.widgets.controls.basics import (
    ValueComboBox,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.tables.frame_view import FrameView
from desktop_app.wizard.import_preview import ImportPreview

DELIMITER_LABELS = {None: "Automatic", ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space"}
AUTO_HEADER_ROW = -1


class FilePreview(QWidget):
    # The argument maps field names of ParseOptions to their changes.
    parse_options_changed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._preview: ImportPreview | None = None
        self.file_combo = ValueComboBox("File to preview")
        self.delimiter_combo = ValueComboBox("Delimiter", DELIMITER_LABELS)
        self.delimiter_combo.setMinimumContentsLength(8)
        self.header_row_spin_box = _create_header_row_spin_box()
        self.raw_text_edit = _create_raw_text_edit()
        self.parsed_table = FrameView("The file as read")
        self._shape_label = create_label(variant="quiet", word_wrap=False)
        self.setLayout(self._build_layout())

        self.file_combo.value_selected.connect(self.show_file)
        self.delimiter_combo.value_selected.connect(self._set_delimiter)
        self.header_row_spin_box.valueChanged.connect(self._set_header_row)

    def show_preview(self, preview: ImportPreview) -> None:
        self._preview = preview
        table_names = preview.table_names
        if self.file_combo.value in table_names and preview.source:
            selected_name = self.file_combo.value
        elif preview.history_table:
            selected_name = preview.history_table.name
        else:
            # Reading stops at the first file that fails, so that file is the last in the list.
            selected_name = table_names[-1] if table_names else ""
        self.file_combo.set_options({name: name for name in table_names}, None)
        self.show_file(selected_name)

    def show_file(self, table_name: str) -> None:
        preview = self._preview
        if not preview:
            return
        table = preview.tables.get(table_name)
        parse_options = preview.config.parse_options
        self.file_combo.set_value(table_name)
        self.delimiter_combo.set_value(parse_options.delimiters.get(table_name))
        self.delimiter_combo.setEnabled(not table or bool(table.delimiter))
        self.header_row_spin_box.setEnabled(table_name in preview.raw_texts)
        with QSignalBlocker(self.header_row_spin_box):
            self.header_row_spin_box.setValue(parse_options.header_rows.get(table_name, AUTO_HEADER_ROW))

        raw_text = preview.raw_texts.get(table_name)
        self.raw_text_edit.setPlainText("" if raw_text is None else _add_line_numbers(raw_text))
        self._shape_label.setText(f"As read: {_describe_shape(table)}")
        frame = preview.parsed_frames.get(table_name, pd.DataFrame())
        self.parsed_table.show_frame(frame, dict.fromkeys(frame.select_dtypes("float"), _format_float))

    def _build_layout(self) -> QLayout:
        raw_pane = wrap_layout(create_column(create_label("As written", "quiet"), self.raw_text_edit))
        parsed_pane = wrap_layout(create_column(self._shape_label, self.parsed_table))
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(raw_pane)
        splitter.addWidget(parsed_pane)
        splitter.setSizes([400, 500])
        control_row = create_row(
            self.file_combo,
            create_label("Delimiter", word_wrap=False),
            self.delimiter_combo,
            create_label("Header row", word_wrap=False),
            self.header_row_spin_box,
            expanding=self.file_combo,
        )
        return create_column(control_row, splitter, expanding=splitter)

    def _set_delimiter(self, delimiter: str | None) -> None:
        self._emit_table_option("delimiters", delimiter)

    def _set_header_row(self, row_number: int) -> None:
        self._emit_table_option("header_rows", None if row_number == AUTO_HEADER_ROW else row_number)

    def _emit_table_option(self, option_name: str, value: object) -> None:
        """Emit ``value`` as the selected table's entry in the ParseOptions field ``option_name``."""
        if table_name := self.file_combo.value:
            self.parse_options_changed.emit({option_name: {table_name: value}})


def _create_header_row_spin_box() -> QSpinBox:
    spin_box = QSpinBox(minimum=AUTO_HEADER_ROW, maximum=999)
    spin_box.setSpecialValueText("Automatic")
    spin_box.setKeyboardTracking(False)
    spin_box.setAccessibleName("Header row")
    spin_box.setToolTip("The header's row, counted from 1. Use 0 if there is no header.")
    return spin_box


def _create_raw_text_edit() -> QPlainTextEdit:
    text_edit = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
    text_edit.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    text_edit.setAccessibleName("The file as written")
    text_edit.setPlaceholderText("This file is not text.")
    return text_edit


def _add_line_numbers(text: str) -> str:
    return "\n".join(f"{line_number:>2}  {line}" for line_number, line in enumerate(text.split("\n"), 1))


def _describe_shape(table: Table | None) -> str:
    if not table:
        return "not yet"
    return f"{format_count(len(table), 'row')}, {format_count(len(table.columns), 'column')}"


def _format_float(value: float) -> str:
    return "" if np.isnan(value) else format_localized(value, ".12g")
