"""A read-only, sortable view of a DataFrame. Cells are formatted on demand, when they are displayed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelectionRange,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from core.common import formatting
from desktop_app.widgets.controls.basics import format_tooltip

type ModelIndex = QModelIndex | QPersistentModelIndex
type ColumnFormatters = dict[str, Callable[[Any], str]]
ItemDataRole = Qt.ItemDataRole
NO_PARENT = QModelIndex()
# Qt asks for seven roles of every cell that it paints, and comparing integers is faster than comparing enums.
_TEXT_ROLES = frozenset(map(int, (ItemDataRole.DisplayRole, ItemDataRole.ToolTipRole)))
_ALIGNMENT_ROLE = int(ItemDataRole.TextAlignmentRole)


def list_selected_ranges(view: QTableView) -> list[QItemSelectionRange]:
    """Unlike ``selectedIndexes``, this takes no longer for a larger selection."""
    selection = view.selectionModel().selection()
    return [selection.at(index) for index in range(selection.count())]


class FrameModel(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.frame = pd.DataFrame()
        self.header_tooltips: dict[str, str] = {}
        self._formatters: ColumnFormatters = {}

    def set_frame(self, frame: pd.DataFrame, formatters: ColumnFormatters) -> None:
        self.beginResetModel()
        self._formatters = formatters
        self.replace_values(frame)
        self.endResetModel()

    def replace_values(self, frame: pd.DataFrame) -> None:
        """Without a reset, ``frame`` must have the current rows and columns. The selection then stays."""
        self.frame = frame
        self._column_arrays = [column.array for _, column in frame.items()]
        self._alignments = [_choose_alignment(values.dtype.kind) for values in self._column_arrays]

    def rowCount(self, parent: ModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else self.frame.shape[0]

    def columnCount(self, parent: ModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else self.frame.shape[1]

    def get_value(self, row: int, column: int) -> Any:
        return self._column_arrays[column][row]

    def data(self, index: ModelIndex, role: int = ItemDataRole.DisplayRole) -> Any:
        if role not in _TEXT_ROLES:
            return self._alignments[index.column()] if role == _ALIGNMENT_ROLE else None
        value = self.get_value(index.row(), index.column())
        if value is pd.NA:
            return "–" if role == ItemDataRole.DisplayRole else None
        default_formatter = formatting.format_number if isinstance(value, float | np.number) else str
        formatter = self._formatters.get(self.frame.columns[index.column()], default_formatter)
        text = formatter(value)
        if role == ItemDataRole.DisplayRole:
            return text
        return format_tooltip(text) if len(text) > 12 else None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = ItemDataRole.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical or section >= self.columnCount():
            return None
        column_name = str(self.frame.columns[section])
        if role == ItemDataRole.ToolTipRole and column_name in self.header_tooltips:
            return format_tooltip(self.header_tooltips[column_name])
        if role == ItemDataRole.DisplayRole:
            return column_name
        if role == ItemDataRole.TextAlignmentRole:
            return self._alignments[section]
        return None


def _choose_alignment(dtype_kind: str) -> Qt.AlignmentFlag:
    horizontal_alignment = Qt.AlignmentFlag.AlignRight if dtype_kind in "iuf" else Qt.AlignmentFlag.AlignLeft
    return horizontal_alignment | Qt.AlignmentFlag.AlignVCenter


class FrameView(QTableView):
    """Identifies each row by its label in the frame's index, which sorting and filtering do not change."""

    row_selected = Signal(object)
    model_class: type[FrameModel] = FrameModel

    def __init__(
        self,
        name: str,
        is_sortable: bool = False,
        stretch_first_column: bool = False,
        allows_multiple_rows: bool = False,
        empty_text: str = "",
    ) -> None:
        """``empty_text`` is shown while there are no rows, and says what to do next."""
        super().__init__(showGrid=False, wordWrap=False)
        self.setAlternatingRowColors(True)
        self.setAccessibleName(name)
        self.empty_text = empty_text
        self.frame_model = self.model_class(self)
        self._stretch_first_column = stretch_first_column
        self.source_frame = pd.DataFrame()
        self._formatters: ColumnFormatters = {}
        self.setModel(self.frame_model)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        selection_modes = QTableView.SelectionMode
        self.setSelectionMode(
            selection_modes.ExtendedSelection if allows_multiple_rows else selection_modes.SingleSelection
        )
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 9)
        header = self.horizontalHeader()
        header.setResizeContentsPrecision(40)
        header.setHighlightSections(False)
        header.setMaximumSectionSize(420)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(is_sortable)
        if is_sortable:
            header.sortIndicatorChanged.connect(self._refresh_rows)
            header.sortIndicatorChanged.connect(self.scrollToTop)
        self.selectionModel().currentRowChanged.connect(self._emit_row_selected)

    @property
    def current_row_label(self) -> Any:
        index = self.currentIndex()
        return self.frame_model.frame.index[index.row()] if index.isValid() else None

    @property
    def selected_row_labels(self) -> list[Any]:
        rows = (row for part in list_selected_ranges(self) for row in range(part.top(), part.bottom() + 1))
        return self.frame_model.frame.index[sorted(set(rows))].tolist()

    def show_frame(
        self, frame: pd.DataFrame, formatters: ColumnFormatters | None = None, resizes_columns: bool = True
    ) -> None:
        self.source_frame = frame
        self._formatters = formatters or {}
        self._refresh_rows()
        if resizes_columns:
            self.resizeColumnsToContents()
        if self._stretch_first_column and frame.shape[1]:
            self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def set_visible_row_count(self, row_count: int) -> None:
        header_height = self.horizontalHeader().sizeHint().height()
        scroll_bar_height = self.horizontalScrollBar().sizeHint().height()
        rows_height = row_count * self.verticalHeader().defaultSectionSize()
        self.setFixedHeight(rows_height + header_height + scroll_bar_height + 4)

    def select_row_by_label(self, row_label: Any) -> None:
        row_labels = self.frame_model.frame.index
        if row_label in row_labels:
            self.setCurrentIndex(self.frame_model.index(row_labels.get_loc(row_label), 0))

    def paintEvent(self, event: QPaintEvent) -> None:
        # A paint that is entered from Python holds the GIL, instead of waiting for a running job at every cell.
        super().paintEvent(event)
        if self.empty_text and not len(self.frame_model.frame):
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(20, 0, -20, 0), flags, self.empty_text)

    def _build_display_frame(self, sort_column: str | None, ascending: bool) -> pd.DataFrame:
        if sort_column is None:
            return self.source_frame
        return self.source_frame.sort_values(sort_column, ascending=ascending, kind="stable")

    def _refresh_rows(self) -> None:
        """Reset the model in the header's sort order, preserving the current row and the scroll position."""
        header = self.horizontalHeader()
        columns = self.source_frame.columns
        sort_section = header.sortIndicatorSection()
        is_sorted = header.isSortIndicatorShown() and 0 <= sort_section < len(columns)
        sort_column = columns[sort_section] if is_sorted else None
        ascending = header.sortIndicatorOrder() == Qt.SortOrder.AscendingOrder
        row_label = self.current_row_label
        scroll_position = self.verticalScrollBar().value()
        self.frame_model.set_frame(self._build_display_frame(sort_column, ascending), self._formatters)
        self.select_row_by_label(row_label)
        self.updateGeometries()
        self.verticalScrollBar().setValue(scroll_position)

    def _emit_row_selected(self, index: QModelIndex) -> None:
        if index.isValid():
            self.row_selected.emit(self.frame_model.frame.index[index.row()])
