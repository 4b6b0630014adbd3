"""Shows a ``HierarchyTree`` with sparklines. The view is a flat table, which lays out 30,000 rows without delay."""

from functools import partial

import numpy as np
import pandas as pd
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen, QPolygonF, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from core.analysis.hierarchy_tree import NAME_COLUMN, ROOT_NODE, HierarchyTree
from core.common import formatting
from core.timeseries.hierarchy import Selection
from desktop_app.theme import get_theme_colors
from desktop_app.widgets.tables.frame_view import ColumnFormatters, FrameView, ModelIndex

SPARKLINE_COLUMN = "Trend"
INDENT_PX = 12
SPARKLINE_WIDTH_PX = 48
NAME_SAMPLE_SIZE = 200
# The vertices of the expansion arrow, as (x, y) offsets in pixels from its centre.
_EXPANDED_ARROW = ((-4, -2), (0, 2), (4, -2))
_COLLAPSED_ARROW = ((-2, -4), (2, 0), (-2, 4))


def _format_change(percentage: float) -> str:
    if not percentage:
        return ""
    decimal_places = 1 if abs(percentage) < 10 else 0
    return formatting.format_percent(percentage, signed=True, decimal_places=decimal_places)


DEFAULT_FORMATTER = partial(formatting.format_compact_number, significant_digits=3)
COLUMN_FORMATTERS: ColumnFormatters = {
    "Growth": partial(formatting.format_percent, signed=True, decimal_places=0),
    "Override": _format_change,
    "Error": partial(formatting.format_percent, decimal_places=0),
}


class SeriesTree(FrameView):
    """Emits ``node_selected`` only for the user's selections. Search results are shown as a flat list."""

    node_selected = Signal(object)

    def __init__(self) -> None:
        super().__init__("Series", is_sortable=True)
        self.hierarchy_tree: HierarchyTree | None = None
        self.expanded_nodes: set[int] = set()
        self.query = ""
        self.is_sparkline_visible = True
        self._is_signal_suppressed = False
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setItemDelegateForColumn(0, _NameDelegate(self))
        self.setItemDelegateForColumn(1, _SparklineDelegate(self))
        self.horizontalHeader().setSortIndicatorClearable(True)
        self.row_selected.connect(self._emit_node_selected)
        self.doubleClicked.connect(lambda: self._toggle_node(self.current_row_label))

    def show_tree(self, tree: HierarchyTree | None, preserve_expansion: bool = False) -> None:
        self.hierarchy_tree = tree
        if not preserve_expansion:
            self.expanded_nodes = tree.find_auto_expanded_nodes() if tree else set()
        self.source_frame = tree.table.copy(deep=False) if tree else pd.DataFrame({NAME_COLUMN: []})
        self.source_frame.insert(1, SPARKLINE_COLUMN, pd.Series("", index=self.source_frame.index))
        self._formatters = {
            column: COLUMN_FORMATTERS.get(column, DEFAULT_FORMATTER)
            for column in self.source_frame.columns[2:]
        }
        self._refresh_rows()
        self._resize_columns()

    @property
    def is_filtered(self) -> bool:
        return bool(self.query or (self.hierarchy_tree and self.hierarchy_tree.series_mask is not None))

    def set_query(self, query: str) -> None:
        self.query = query.strip()
        self._refresh_rows()
        self.scrollToTop()

    def reveal_selection(self, selection: Selection) -> None:
        """Expand the ancestors of the node for ``selection`` and select it, without emitting ``node_selected``."""
        tree = self.hierarchy_tree
        if not tree:
            return
        node = tree.find_node(selection)
        ancestors = set(tree.ancestor_paths[node, 1 : tree.get_depth(node)].tolist())
        if not ancestors <= self.expanded_nodes:
            self.expanded_nodes |= ancestors
            self._refresh_rows()
        self._is_signal_suppressed = True
        self.select_row_by_label(node)
        self._is_signal_suppressed = False

    def get_indent(self, node: int) -> int:
        """Return the indent of the name of ``node``, in pixels."""
        assert self.hierarchy_tree
        if self.is_filtered or not self.hierarchy_tree.grouping:
            return 0
        return INDENT_PX * self.hierarchy_tree.get_depth(node)

    def is_expandable(self, node: int | None) -> bool:
        return bool(
            node and self.hierarchy_tree and not self.is_filtered and self.hierarchy_tree.is_group(node)
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._resize_columns()

    def _resize_columns(self) -> None:
        """Each number fits its column. The sparklines give way where the names need their room."""
        if self.source_frame.shape[1] < 2:
            return
        header, measure_text = self.horizontalHeader(), self.fontMetrics().horizontalAdvance
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        name_width = self.viewport().width()
        for column_index, column in enumerate(self.source_frame.columns[2:], start=2):
            values = self.source_frame[column]
            texts = (column, "8.88M", *map(self._formatters[column], (values.min(), values.max())))
            header.resizeSection(column_index, max(map(measure_text, texts)) + 16)
            name_width -= header.sectionSize(column_index)
        tree = self.hierarchy_tree
        names = self.source_frame[NAME_COLUMN][:: 1 + len(self.source_frame) // NAME_SAMPLE_SIZE]
        indent = INDENT_PX * (len(tree.grouping) + 1) if tree else 0
        required_width = max(map(measure_text, names), default=0) + indent + SPARKLINE_WIDTH_PX + 8
        header.resizeSection(1, SPARKLINE_WIDTH_PX)
        header.setSectionHidden(1, not self.is_sparkline_visible or required_width > name_width)

    def _build_display_frame(self, sort_column: str | None, ascending: bool) -> pd.DataFrame:
        tree = self.hierarchy_tree
        if not tree:
            return self.source_frame
        if sort_column == SPARKLINE_COLUMN:
            sort_column = "Growth"
        if not self.is_filtered:
            visible_nodes = tree.list_visible_nodes(self.expanded_nodes, sort_column, ascending)
            return self.source_frame.iloc[visible_nodes]
        frame_with_full_names = self.source_frame.assign(**{NAME_COLUMN: tree.full_names})
        return frame_with_full_names.iloc[tree.search_nodes(self.query, sort_column, ascending)]

    def _refresh_rows(self) -> None:
        self._is_signal_suppressed = True
        super()._refresh_rows()
        self._is_signal_suppressed = False

    def _emit_node_selected(self, node: int) -> None:
        if self.hierarchy_tree and not self._is_signal_suppressed:
            self.node_selected.emit(self.hierarchy_tree.get_selection(node))

    def _set_node_expanded(self, node: int, is_expanded: bool) -> None:
        if not self.is_expandable(node):
            return
        if is_expanded:
            self.expanded_nodes.add(int(node))
        else:
            self.expanded_nodes.discard(int(node))
        self._refresh_rows()

    def _toggle_node(self, node: int) -> None:
        self._set_node_expanded(node, is_expanded=node not in self.expanded_nodes)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        node = self.current_row_label
        position = event.position()
        if self.indexAt(position.toPoint()).isValid() and position.x() < self.get_indent(node) + 4:
            self._toggle_node(node)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        tree = self.hierarchy_tree
        node = self.current_row_label
        if not (tree and node and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right)):
            super().keyPressEvent(event)
        elif event.key() == Qt.Key.Key_Right:
            self._set_node_expanded(node, is_expanded=True)
        elif node in self.expanded_nodes:
            self._set_node_expanded(node, is_expanded=False)
        else:
            parent_node = tree.ancestor_paths[node, tree.get_depth(node) - 1]
            self.select_row_by_label(parent_node)


class _TreeCellDelegate(QStyledItemDelegate):
    """Paints the selection background and sets the pen. Subclasses implement ``draw_cell``."""

    def __init__(self, view: SeriesTree) -> None:
        super().__init__(view)
        self._view = view

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.save()
        if is_selected:
            painter.fillRect(option.rect, QColor(get_theme_colors()["accent"]))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor("white" if is_selected else get_theme_colors()["text"]), 1.2))
        self.draw_cell(painter, QRectF(option.rect), index.row(), is_selected)
        painter.restore()

    def draw_cell(self, painter: QPainter, cell_rect: QRectF, row: int, is_selected: bool) -> None:
        raise NotImplementedError


class _NameDelegate(_TreeCellDelegate):
    def draw_cell(self, painter: QPainter, cell_rect: QRectF, row: int, is_selected: bool) -> None:
        view = self._view
        node = int(view.frame_model.frame.index[row])
        cell_rect.adjust(view.get_indent(node) + 5, 0, 0, 0)
        if view.is_expandable(node):
            arrow_offsets = _EXPANDED_ARROW if node in view.expanded_nodes else _COLLAPSED_ARROW
            arrow_center = QPointF(cell_rect.left() - 8, cell_rect.center().y())
            painter.drawPolyline(QPolygonF([arrow_center + QPointF(*offset) for offset in arrow_offsets]))
        font = painter.font()
        font.setBold(node == ROOT_NODE)
        painter.setFont(font)
        name = view.frame_model.get_value(row, 0)
        text = painter.fontMetrics().elidedText(
            name, self._choose_elide_mode(name, row), int(cell_rect.width())
        )
        painter.drawText(cell_rect, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)

    def _choose_elide_mode(self, name: str, row: int) -> Qt.TextElideMode:
        """Elide the start of ``name`` if an adjacent row has the same prefix, because only the suffixes differ."""
        model = self._view.frame_model
        adjacent_names = [
            model.get_value(adjacent_row, 0)
            for adjacent_row in (row - 1, row + 1)
            if 0 <= adjacent_row < model.rowCount()
        ]
        has_common_prefix = any(adjacent_name[:8] == name[:8] for adjacent_name in adjacent_names)
        return Qt.TextElideMode.ElideLeft if has_common_prefix else Qt.TextElideMode.ElideRight


class _SparklineDelegate(_TreeCellDelegate):
    def draw_cell(self, painter: QPainter, cell_rect: QRectF, row: int, is_selected: bool) -> None:
        assert self._view.hierarchy_tree
        node = self._view.frame_model.frame.index[row]
        values = self._view.hierarchy_tree.sparklines[node]
        observed_indices = np.flatnonzero(~np.isnan(values))
        if len(observed_indices) < 2:
            return
        cell_rect.adjust(3, 5, -3, -5)
        observed_values = values[observed_indices]
        value_range = np.ptp(observed_values)
        if value_range:
            relative_heights = (observed_values - observed_values.min()) / value_range
        else:
            relative_heights = np.full(len(observed_values), 0.5)
        x_pixels = cell_rect.left() + cell_rect.width() * observed_indices / (len(values) - 1)
        y_pixels = cell_rect.bottom() - cell_rect.height() * relative_heights
        if not is_selected:
            painter.setPen(QPen(QColor(get_theme_colors()["link"]), 1))
        points = list(map(QPointF, x_pixels.tolist(), y_pixels.tolist(), strict=True))
        painter.drawPolyline(QPolygonF(points))
