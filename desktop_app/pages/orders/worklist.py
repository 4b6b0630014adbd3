"""The worklist: the items by urgency under their suppliers, with a quantity that can be typed over."""

from typing import Any

import numpy as np
import pandas as pd
from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontMetrics
from PySide6.QtWidgets import QTableView

from core.common.arrays import Ints
from core.common.formatting import format_fixed, format_localized, format_number
from core.replenishment.orders import OrderPlan, OrderStatus
from desktop_app.theme import resolve_color
from desktop_app.widgets import formats
from desktop_app.widgets.tables.frame_view import (
    ColumnFormatters,
    FrameModel,
    FrameView,
    ItemDataRole,
    ModelIndex,
)

QUANTITY_COLUMN = "Order"
CELL_PADDING_PX = 18
_READ_ONLY_FLAGS = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_EDITABLE_FLAGS = _READ_ONLY_FLAGS | Qt.ItemFlag.ItemIsEditable
_STYLE_ROLES = frozenset(
    map(int, (ItemDataRole.FontRole, ItemDataRole.BackgroundRole, ItemDataRole.EditRole))
)
HEADER_TOOLTIPS = {
    "Runs out": "When the forecast uses up the stock and the open orders, without this order.",
    "On order": "The open orders that are due before the order after this one arrives.",
    QUANTITY_COLUMN: "Type a quantity to replace the suggestion, or clear the cell to go back to it.",
}
_COLORS_BY_STATUS = {
    OrderStatus.SHORT.label: "error",
    OrderStatus.NO_STOCK_FIGURE.label: "warning",
    OrderStatus.NO_LEAD_TIME.label: "warning",
    OrderStatus.BEYOND_HORIZON.label: "warning",
    OrderStatus.PLACED.label: "success",
}


def format_optional_date(value: pd.Timestamp) -> str:
    return "" if pd.isna(value) else formats.format_date(value.to_datetime64())


def format_optional_number(value: float) -> str:
    return "" if np.isnan(value) else format_number(value)


def _create_bold_font() -> QFont:
    font = QFont()
    font.setBold(True)
    return font


WORKLIST_FORMATTERS: ColumnFormatters = {
    "Runs out": format_optional_date,
    "On hand": format_optional_number,
    "On order": format_optional_number,
    QUANTITY_COLUMN: format_number,
    "Value": lambda value: format_fixed(value, 2),
}


class WorklistModel(FrameModel):
    # The arguments are the series and the text that was typed.
    quantity_entered = Signal(int, str)
    orders: OrderPlan | None = None

    def replace_values(self, frame: pd.DataFrame) -> None:
        super().replace_values(frame)
        self._row_labels, self._column_names = frame.index.to_numpy(), list(frame.columns)

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        is_editable = (
            index.isValid()
            and self._column_names[index.column()] == QUANTITY_COLUMN
            and self._row_labels[index.row()] >= 0
        )
        return _EDITABLE_FLAGS if is_editable else _READ_ONLY_FLAGS

    def data(self, index: ModelIndex, role: int = ItemDataRole.DisplayRole) -> Any:
        if role not in _STYLE_ROLES:
            return super().data(index, role)
        series_index, column = self._row_labels[index.row()], self._column_names[index.column()]
        if series_index >= 0 and column not in ("Status", QUANTITY_COLUMN):
            return None
        value = self.get_value(index.row(), index.column())
        if role == ItemDataRole.EditRole:
            return (
                format_localized(value, ".10g") if column == QUANTITY_COLUMN and not np.isnan(value) else ""
            )
        is_typed = (
            column == QUANTITY_COLUMN
            and series_index >= 0
            and self.orders is not None
            and not np.isnan(self.orders.decisions[0][series_index])
            and value != self.orders.suggested_quantities[series_index]
        )
        if role == ItemDataRole.FontRole:
            return _create_bold_font() if series_index < 0 or is_typed else None
        color = "line" if series_index < 0 else _COLORS_BY_STATUS.get(value) if column == "Status" else None
        color = "warning" if is_typed else color
        return QColor(resolve_color(color)) if color else None

    def setData(self, index: ModelIndex, value: Any, role: int = ItemDataRole.EditRole) -> bool:
        if value != self.data(index, ItemDataRole.EditRole):
            self.quantity_entered.emit(int(self.frame.index[index.row()]), str(value))
        return True


class WorklistView(FrameView):
    model_class = WorklistModel
    frame_model: WorklistModel

    def __init__(self) -> None:
        super().__init__(
            "Orders to place",
            stretch_first_column=True,
            allows_multiple_rows=True,
            empty_text="There is nothing to order here. Choose All items, or clear the filter, to see the rest.",
        )
        self.frame_model.header_tooltips = HEADER_TOOLTIPS
        triggers = QTableView.EditTrigger
        self.setEditTriggers(triggers.DoubleClicked | triggers.AnyKeyPressed | triggers.EditKeyPressed)

    @property
    def selected_series(self) -> Ints:
        """A supplier's row stands for the items under it."""
        labels = self.frame_model.frame.index.to_numpy()
        headers = pd.Series(labels).where(labels < 0).ffill()
        is_selected = (
            np.isin(labels, self.selected_row_labels) | headers.isin(self.selected_row_labels).to_numpy()
        )
        return labels[is_selected & (labels >= 0)]

    def show_worklist(self, orders: OrderPlan | None, frame: pd.DataFrame) -> None:
        self.frame_model.orders = orders
        previous = self.source_frame
        is_like_previous = len(previous) and frame.columns.equals(previous.columns)
        if is_like_previous and frame.index.equals(previous.index):
            self.source_frame = frame
            self.frame_model.replace_values(frame)
            self.viewport().update()
        else:
            self.show_frame(frame, WORKLIST_FORMATTERS, resizes_columns=False)
        if len(frame):
            self._resize_columns(frame)

    def _resize_columns(self, frame: pd.DataFrame) -> None:
        """Measuring the longest text of each column is many times as fast as asking Qt to measure the rows."""
        metrics = QFontMetrics(_create_bold_font())
        for index, (name, values) in enumerate(frame.items()):
            if index:
                texts = (
                    [status.label for status in OrderStatus]
                    if name == "Status"
                    else [WORKLIST_FORMATTERS[name](values.max())]
                )
                self.setColumnWidth(
                    index, max(map(metrics.horizontalAdvance, (name, *texts))) + CELL_PADDING_PX
                )

    def edit(self, index: ModelIndex, *arguments: Any) -> Any:
        """Typing anywhere in a row edits its quantity."""
        triggers = QTableView.EditTrigger
        if (
            arguments
            and arguments[0] in (triggers.AnyKeyPressed, triggers.EditKeyPressed)
            and index.isValid()
        ):
            index = self._get_quantity_index(index.row())
            self.setCurrentIndex(index)
        return super().edit(index, *arguments)

    def _get_quantity_index(self, row: int) -> QModelIndex:
        return self.frame_model.index(row, list(self.frame_model.frame.columns).index(QUANTITY_COLUMN))
