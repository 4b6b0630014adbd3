"""The worksheet's rows and columns for Qt, and the delegate that paints its cells."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QLineEdit, QStyle, QStyledItemDelegate, QWidget

from core.common.arrays import Bools, Floats, Ints
from core.common.formatting import format_number
from core.planning.query import VARIANCE_LINES, PlanLine
from core.planning.worksheet import EDITABLE_LINES, Worksheet
from desktop_app.theme import get_theme_colors
from desktop_app.widgets.controls.basics import format_tooltip
from desktop_app.widgets.tables.frame_view import NO_PARENT, ItemDataRole, ModelIndex

RIGHT_ALIGNMENT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
# Rows are fetched from the worksheet in pages of this many nodes.
PAGE_SIZE = 64
INDENT = "    "
_READ_ONLY_FLAGS = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_EDITABLE_FLAGS = _READ_ONLY_FLAGS | Qt.ItemFlag.ItemIsEditable
_DISPLAY_ROLE = ItemDataRole.DisplayRole.value
_TOOLTIP_ROLE = ItemDataRole.ToolTipRole.value
_ALIGNMENT_ROLE = ItemDataRole.TextAlignmentRole.value
_SELECTED = QStyle.StateFlag.State_Selected


class WorksheetModel(QAbstractTableModel):
    """Each of ``nodes`` has one row for each of ``lines``. An edit changes no value, and only emits its text."""

    text_entered = Signal(int, int, str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.sheet: Worksheet | None = None
        self.nodes: Ints = np.zeros(0, int)
        self.lines: tuple[PlanLine, ...] = (PlanLine.FINAL,)
        self.titles: list[str] = []
        # None while a filter lists the rows without their groups.
        self.expanded_nodes: set[int] | None = None
        self.pinned_mask: Bools = np.zeros(0, bool)
        self._pages: dict[tuple[PlanLine, int], Floats] = {}

    def set_sheet(
        self, sheet: Worksheet, nodes: Ints, lines: tuple[PlanLine, ...], titles: list[str]
    ) -> bool:
        """Return whether the model was reset. New values alone keep the selection and an open editor."""
        needs_reset = (lines, titles) != (self.lines, self.titles) or not np.array_equal(nodes, self.nodes)
        if needs_reset:
            self.beginResetModel()
        self.sheet, self.nodes, self.lines, self.titles, self._pages = sheet, nodes, lines, titles, {}
        self.is_future: list[bool] = sheet.is_future.tolist()
        self.is_subtotal: list[bool] = (sheet.columns.set_indices > 0).tolist()
        if needs_reset:
            self.endResetModel()
        return needs_reset

    def clear_sheet(self) -> None:
        self.beginResetModel()
        self.sheet, self.nodes, self.titles, self._pages = None, np.zeros(0, int), [], {}
        self.endResetModel()

    def get_node(self, row: int) -> int:
        return int(self.nodes[row // len(self.lines)])

    def get_line(self, row: int) -> PlanLine:
        return self.lines[row % len(self.lines)]

    def get_value(self, line: PlanLine, row: int, column: int) -> float:
        page, offset = divmod(row // len(self.lines), PAGE_SIZE)
        if (values := self._pages.get((line, page))) is None:
            assert self.sheet
            values = self._pages[line, page] = self.sheet.get_values(
                line, self.nodes[page * PAGE_SIZE :][:PAGE_SIZE]
            )
        return values.item(offset, column)

    def format_cell(self, row: int, column: int) -> str:
        line = self.get_line(row)
        value = self.get_value(line, row, column)
        if value != value:
            return ""
        text = format_number(value, signed=line in (PlanLine.ADJUSTMENT, *VARIANCE_LINES))
        return f"[{text}]" if line is PlanLine.FINAL and self.is_locked(row, column) else text

    def is_editable(self, row: int, column: int) -> bool:
        return self.is_future[column] and self.get_line(row) in EDITABLE_LINES

    def is_locked(self, row: int, column: int) -> bool:
        return self.is_future[column] and bool(self.get_value(PlanLine.IS_LOCKED, row, column))

    def format_row_title(self, row: int) -> str:
        assert self.sheet
        node, tree = self.get_node(row), self.sheet.tree
        if self.expanded_nodes is None:
            name = tree.full_names.iat[node] if node or tree.series_count == 1 else "Total, unfiltered"
        else:
            marker = (
                ("▾ " if node in self.expanded_nodes else "▸ ") if tree.is_group(node) else "  " * bool(node)
            )
            name = f"{INDENT * max(0, self.sheet.node_depths[node] - 1)}{marker}{tree.table.iat[node, 0]}"
        return f"{name} (pinned)" if self.pinned_mask[node] else name

    def rowCount(self, parent: ModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.nodes) * len(self.lines)

    def columnCount(self, parent: ModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.titles)

    def data(self, index: ModelIndex, role: int = _DISPLAY_ROLE) -> Any:
        return self.format_cell(index.row(), index.column()) if role == _DISPLAY_ROLE else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY_ROLE) -> Any:
        if role not in (_DISPLAY_ROLE, _TOOLTIP_ROLE, _ALIGNMENT_ROLE) or not self.sheet:
            return None
        if orientation is Qt.Orientation.Horizontal:
            if role == _ALIGNMENT_ROLE:
                return RIGHT_ALIGNMENT
            return self.titles[section] if role == _DISPLAY_ROLE and section < len(self.titles) else None
        if role == _ALIGNMENT_ROLE or section >= self.rowCount():
            return None
        text = f"{self.sheet.tree.full_names.iat[self.get_node(section)]}, {self.get_line(section).label}"
        return format_tooltip(text) if role == _TOOLTIP_ROLE else text

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        # Every cell takes text, so that typing in one that is read-only can say why.
        return _EDITABLE_FLAGS

    def setData(self, index: ModelIndex, value: Any, role: int = ItemDataRole.EditRole) -> bool:
        if text := str(value).strip():
            self.text_entered.emit(index.row(), index.column(), text)
        return True


class WorksheetDelegate(QStyledItemDelegate):
    """Paints a cell in one call. Qt's own delegate would call the model once for each of seven roles."""

    def __init__(self, parent: QWidget, model: WorksheetModel) -> None:
        super().__init__(parent)
        self._model = model
        self._bold_font = QFont(parent.font())
        self._bold_font.setBold(True)
        self.current_cell = (-1, -1)

    def paint(self, painter: QPainter, option: Any, index: ModelIndex) -> None:
        model, row, column = self._model, index.row(), index.column()
        colors, rect = get_theme_colors(), option.rect
        is_editable = model.is_editable(row, column)
        if is_editable and model.get_value(PlanLine.ADJUSTMENT, row, column):
            painter.fillRect(rect, colors["warning"])
        else:
            painter.fillRect(rect, colors["base" if model.is_future[column] else "window"])
        if option.state & _SELECTED:
            highlight = QColor(colors["accent"])
            highlight.setAlpha(50)
            painter.fillRect(rect, highlight)
        if (row, column) == self.current_cell:
            painter.setPen(colors["link"])
            painter.drawRect(rect.adjusted(0, 0, -1, -1))
        painter.setFont(self._bold_font if model.is_subtotal[column] else option.font)
        painter.setPen(colors["text" if is_editable else "quiet"])
        painter.drawText(rect.adjusted(0, 0, -5, 0), RIGHT_ALIGNMENT, model.format_cell(row, column))

    def createEditor(self, parent: QWidget, option: Any, index: ModelIndex) -> QWidget:
        editor = QLineEdit(parent, placeholderText=index.data(), alignment=RIGHT_ALIGNMENT)
        editor.setStyleSheet("padding: 0; border-radius: 0;")
        editor.setAccessibleName("New value")
        return editor

    def setEditorData(self, editor: QWidget, index: ModelIndex) -> None:
        """The editor starts empty, because the displayed number is rounded."""
