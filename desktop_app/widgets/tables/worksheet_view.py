"""The worksheet's grid, with a spreadsheet's keys. It reports gestures, and changes nothing itself."""

from typing import Any

import numpy as np
import pandas as pd
from PySide6.QtCore import QEvent, QItemSelection, QItemSelectionModel, QModelIndex, QRect, QSize, Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractItemDelegate, QHeaderView, QTableView, QWidget

from core.common import formatting
from core.common.arrays import Ints
from core.planning.query import PlanLine
from core.planning.worksheet import Worksheet
from core.planning.worksheet_edits import CellBlock, select_like_columns
from desktop_app.theme import get_theme_colors
from desktop_app.widgets.tables.frame_view import list_selected_ranges
from desktop_app.widgets.tables.worksheet_model import RIGHT_ALIGNMENT, WorksheetDelegate, WorksheetModel

MIN_HEADER_WIDTH_PX = 130
MAX_NAME_WIDTH_PX = 330
MEASURED_ROW_COUNT = 60
_LEFT_ALIGNMENT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_FILL_RIGHT_KEYS = QKeySequence("Ctrl+R")


class _RowHeader(QHeaderView):
    """Shows each node's name and, where a node has several rows, the line of each."""

    def __init__(self, parent: QTableView, model: WorksheetModel) -> None:
        super().__init__(Qt.Orientation.Vertical, parent)
        self._model = model
        self._name_width_px = self._line_width_px = 0
        self.setSectionsClickable(True)
        self.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.setMinimumSectionSize(10)
        self.setDefaultSectionSize(self.fontMetrics().height() + 7)

    def update_width(self) -> None:
        model, measure_text = self._model, self.fontMetrics().horizontalAdvance
        rows = range(0, model.rowCount(), len(model.lines))[:MEASURED_ROW_COUNT]
        name_width_px = max(measure_text(model.format_row_title(row)) for row in rows) + 20
        self._name_width_px = min(MAX_NAME_WIDTH_PX, max(MIN_HEADER_WIDTH_PX, name_width_px))
        self._line_width_px = max(measure_text(line.label) + 12 for line in model.lines) * (
            len(model.lines) > 1
        )

    def sizeHint(self) -> QSize:
        return QSize(self._name_width_px + self._line_width_px, 0)

    def paintSection(self, painter: QPainter, rect: QRect, row: int) -> None:
        model, colors = self._model, get_theme_colors()
        painter.fillRect(rect, colors["window"])
        if row % len(model.lines) == 0:
            painter.fillRect(rect.x(), rect.y(), rect.width(), 1, colors["line"])
            painter.setPen(colors["text"])
            title = self.fontMetrics().elidedText(
                model.format_row_title(row), Qt.TextElideMode.ElideMiddle, self._name_width_px - 10
            )
            painter.drawText(rect.adjusted(6, 0, 0, 0), _LEFT_ALIGNMENT, title)
        if self._line_width_px:
            painter.setPen(colors["quiet"])
            painter.drawText(rect.adjusted(0, 0, -6, 0), RIGHT_ALIGNMENT, model.get_line(row).label)


class WorksheetView(QTableView):
    # A block and the text that was typed for it.
    text_entered = Signal(object, str)
    node_activated = Signal(int)
    node_toggled = Signal(int)
    fill_right_requested = Signal()

    def __init__(self) -> None:
        super().__init__(wordWrap=False)
        self.sheet_model = WorksheetModel(self)
        self._delegate = WorksheetDelegate(self, self.sheet_model)
        self._row_header = _RowHeader(self, self.sheet_model)
        self._is_restoring_cursor = False
        # The cursor stays in a cell whose entry was refused, because moving it clears the message.
        self.is_entry_refused = False
        self.setModel(self.sheet_model)
        self.setItemDelegate(self._delegate)
        self.setVerticalHeader(self._row_header)
        self.setAccessibleName("Worksheet")
        self.setSelectionMode(QTableView.SelectionMode.ContiguousSelection)
        self.setEditTriggers(
            QTableView.EditTrigger.AnyKeyPressed
            | QTableView.EditTrigger.EditKeyPressed
            | QTableView.EditTrigger.DoubleClicked
        )
        self.horizontalHeader().setHighlightSections(False)
        self._row_header.sectionClicked.connect(self._toggle_row)
        self.sheet_model.text_entered.connect(self._handle_text_entered)
        self.selectionModel().currentChanged.connect(self._handle_current_changed)

    @property
    def selected_block(self) -> CellBlock:
        ranges = list_selected_ranges(self)
        if not ranges:
            return self.build_block(
                np.array([self.currentIndex().row()]), np.array([self.currentIndex().column()])
            )
        rows = np.arange(min(part.top() for part in ranges), max(part.bottom() for part in ranges) + 1)
        columns = np.arange(min(part.left() for part in ranges), max(part.right() for part in ranges) + 1)
        return self.build_block(rows, columns)

    @property
    def anchor_cell(self) -> tuple[int, int]:
        """The selection's first row and column."""
        corners = [(part.top(), part.left()) for part in list_selected_ranges(self)]
        return min(corners, default=(self.currentIndex().row(), self.currentIndex().column()))

    def build_block(self, rows: Ints, columns: Ints) -> CellBlock:
        model = self.sheet_model
        assert model.sheet
        node_rows, line_indices = np.divmod(rows, len(model.lines))
        lines = [model.lines[index] for index in line_indices.tolist()]
        return CellBlock(
            model.sheet, model.nodes[node_rows], lines, select_like_columns(model.sheet, columns)
        )

    def show_sheet(
        self, sheet: Worksheet, nodes: Ints, lines: tuple[PlanLine, ...], titles: list[str]
    ) -> None:
        model = self.sheet_model
        has_new_columns = titles != model.titles
        column, scroll_positions = (
            self.currentIndex().column(),
            (self.horizontalScrollBar().value(), self.verticalScrollBar().value()),
        )
        was_reset = model.set_sheet(sheet, nodes, lines, titles)
        totals = np.nan_to_num(abs(sheet.get_values(PlanLine.FINAL, nodes[:1])))
        texts = (f"{formatting.format_number(totals.max())}00", *titles[:3], *titles[-3:])
        self.horizontalHeader().setDefaultSectionSize(
            max(map(self.fontMetrics().horizontalAdvance, texts)) + 16
        )
        self._row_header.update_width()
        self.updateGeometries()
        if was_reset:
            first_future_column = model.is_future.index(True)
            self._move_cursor(0, first_future_column if has_new_columns else column)
            self.horizontalScrollBar().setValue(
                max(0, first_future_column - 4) if has_new_columns else scroll_positions[0]
            )
            self.verticalScrollBar().setValue(scroll_positions[1])
        self.viewport().update()
        self._row_header.viewport().update()

    def reveal_node(self, node: int) -> None:
        model = self.sheet_model
        if model.get_node(max(0, self.currentIndex().row())) != node:
            for node_row in np.flatnonzero(model.nodes == node):
                self._move_cursor(int(node_row), self.currentIndex().column())

    def copy_selection(self) -> None:
        """A spreadsheet parses pasted numbers with the system's decimal separator."""
        table = pd.DataFrame(self.selected_block.get_values().round(3))
        decimal = formatting.get_decimal_separator()
        text = table.to_csv(
            sep="\t", decimal=decimal, float_format="%.15g", header=False, index=False, lineterminator="\n"
        )
        QGuiApplication.clipboard().setText(text.replace('""', ""))

    def event(self, event: QEvent) -> bool:
        # As in Excel, Ctrl+R fills a range to the right. With one column, it runs the forecast as elsewhere.
        if (
            event.type() is QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and QKeySequence(event.keyCombination()) == _FILL_RIGHT_KEYS
            and self.sheet_model.sheet
            and len(self.selected_block.column_indices) > 1
        ):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row, column = self.currentIndex().row(), self.currentIndex().column()
        has_control = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        last_row, last_column = self.sheet_model.rowCount() - 1, self.sheet_model.columnCount() - 1
        edge_cells: dict[int, tuple[int, int]] = {
            Qt.Key.Key_Up: (0, column),
            Qt.Key.Key_Down: (last_row, column),
            Qt.Key.Key_Left: (row, 0),
            Qt.Key.Key_Right: (row, last_column),
        }
        if self.state() is QTableView.State.EditingState or row < 0:
            super().keyPressEvent(event)
        elif QKeySequence(event.keyCombination()) == _FILL_RIGHT_KEYS:
            self.fill_right_requested.emit()
        elif event.key() == Qt.Key.Key_Space:
            self._toggle_row(row)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._step_to_next_node(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        elif has_control and event.key() in edge_cells:
            self._jump_to_cell(self.sheet_model.index(*edge_cells[event.key()]), event)
        else:
            super().keyPressEvent(event)

    def closeEditor(self, editor: QWidget, hint: QAbstractItemDelegate.EndEditHint) -> None:
        super().closeEditor(editor, hint)
        # The delegate gives this hint for Enter.
        if (
            hint is QAbstractItemDelegate.EndEditHint.SubmitModelCache
            and not self.is_entry_refused
            and self._count_selected_cells() == 1
        ):
            self._step_to_next_node(1)

    def paintEvent(self, event: QPaintEvent) -> None:
        # A paint that is entered from Python holds the GIL, instead of waiting for a running job at every cell.
        super().paintEvent(event)

    def _count_selected_cells(self) -> int:
        return sum(part.width() * part.height() for part in list_selected_ranges(self))

    def _jump_to_cell(self, target: QModelIndex, event: QKeyEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            anchor = self.sheet_model.index(*self.anchor_cell)
            self.selectionModel().select(
                QItemSelection(anchor, target), QItemSelectionModel.SelectionFlag.ClearAndSelect
            )
            self.selectionModel().setCurrentIndex(target, QItemSelectionModel.SelectionFlag.NoUpdate)
        else:
            self.selectionModel().setCurrentIndex(target, QItemSelectionModel.SelectionFlag.ClearAndSelect)

    def _step_to_next_node(self, step: int) -> None:
        index = self.currentIndex()
        if (target := index.siblingAtRow(index.row() + step * len(self.sheet_model.lines))).isValid():
            self.selectionModel().setCurrentIndex(target, QItemSelectionModel.SelectionFlag.ClearAndSelect)

    def _move_cursor(self, node_row: int, column: int) -> None:
        lines = self.sheet_model.lines
        row = node_row * len(lines) + (lines.index(PlanLine.FINAL) if PlanLine.FINAL in lines else 0)
        self._is_restoring_cursor = True
        self.selectionModel().setCurrentIndex(
            self.sheet_model.index(row, column), QItemSelectionModel.SelectionFlag.ClearAndSelect
        )
        self._is_restoring_cursor = False

    def _toggle_row(self, row: int) -> None:
        self.node_toggled.emit(self.sheet_model.get_node(row))

    def _handle_text_entered(self, row: int, column: int, text: str) -> None:
        """An entry in a selected range applies to all of it."""
        is_selected = self.selectionModel().isSelected(self.sheet_model.index(row, column))
        self.text_entered.emit(
            self.selected_block if is_selected else self.build_block(np.array([row]), np.array([column])),
            text,
        )

    def _handle_current_changed(self, index: QModelIndex, _: Any) -> None:
        self._delegate.current_cell = index.row(), index.column()
        if index.isValid() and not self._is_restoring_cursor:
            self.node_activated.emit(self.sheet_model.get_node(index.row()))
