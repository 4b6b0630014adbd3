"""An overview of a time chart that marks the visible range. Dragging or the arrow keys move and resize it."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from core.common.arrays import Floats
from desktop_app.theme import resolve_color

SELECTOR_HEIGHT_PX = 30
HANDLE_WIDTH_PX = 6
# The shift of (start, end) for each key, as a fraction of the length of the visible range.
RANGE_SHIFTS_BY_KEY: dict[int, tuple[float, float]] = {
    Qt.Key.Key_Left: (-0.2, -0.2),
    Qt.Key.Key_Right: (0.2, 0.2),
    Qt.Key.Key_Up: (0.15, -0.15),
    Qt.Key.Key_Down: (-0.2, 0.2),
}


class RangeSelector(QWidget):
    range_changed = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self._lines: Sequence[tuple[Floats, Floats, str]] = ()
        self._data_range = np.array([0.0, 1.0])
        self._visible_range = np.array([0.0, 1.0])
        # For (start, end), the mask is 1 if that edge is being dragged, and 0 otherwise.
        self._drag_edge_mask = np.zeros(2)
        self._drag_origin_x = 0.0
        self._drag_initial_range = self._visible_range
        self.setFixedHeight(SELECTOR_HEIGHT_PX)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.setAccessibleName("Dates in view")
        self.setToolTip("Drag the window or its ends. The arrow keys move and zoom it.")

    def show_lines(self, lines: Sequence[tuple[Floats, Floats, str]]) -> None:
        """Each of ``lines`` is (times, values, colour), with the times in ascending order."""
        self._lines = lines
        start_time = min(times[0] for times, *_ in lines)
        end_time = max(times[-1] for times, *_ in lines)
        self._data_range = np.array([start_time, max(end_time, start_time + 1)])
        self.update()

    def set_visible_range(self, start_time: float, end_time: float) -> None:
        self._visible_range = np.array([start_time, end_time])
        self.update()

    def _map_to_pixels(self, times: Floats) -> Floats:
        return np.interp(times, self._data_range, [1, self.width() - 1])

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(resolve_color("window")))
            self._draw_lines(painter)
            self._draw_visible_range(painter)

    def _draw_lines(self, painter: QPainter) -> None:
        all_values = np.concatenate([[], *(values for _, values, _ in self._lines)])
        min_value = np.fmin.reduce(all_values, initial=np.inf)
        max_value = np.fmax.reduce(all_values, initial=-np.inf)
        if min_value >= max_value:
            return
        for times, values, color in self._lines:
            painter.setPen(QColor(resolve_color(color)))
            y_pixels = np.interp(values, (min_value, max_value), [SELECTOR_HEIGHT_PX - 3, 3])
            painter.drawPath(pg.arrayToQPath(self._map_to_pixels(times), y_pixels, connect="finite"))

    def _draw_visible_range(self, painter: QPainter) -> None:
        start_x, end_x = self._map_to_pixels(self._visible_range)
        painter.setPen(QColor(resolve_color("text" if self.hasFocus() else "accent")))
        fill_color = QColor(resolve_color("accent"))
        fill_color.setAlpha(45)
        painter.setBrush(fill_color)
        painter.drawRect(QRectF(start_x, 0, end_x - start_x - 1, SELECTOR_HEIGHT_PX - 1))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        pointer_x = event.position().x()
        edge_pixels = self._map_to_pixels(self._visible_range)
        edge_distances = abs(edge_pixels - pointer_x)
        nearest_edge = edge_distances.argmin()
        self._drag_origin_x = pointer_x
        self._drag_initial_range = self._visible_range
        if edge_distances[nearest_edge] <= HANDLE_WIDTH_PX:
            self._drag_edge_mask = np.zeros(2)
            self._drag_edge_mask[nearest_edge] = 1
        else:
            self._drag_edge_mask = np.ones(2)
            if not edge_pixels[0] < pointer_x < edge_pixels[1]:
                # A press outside the visible range centres the range on the pointer.
                self._drag_origin_x = float(edge_pixels.mean())
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        offset_px = event.position().x() - self._drag_origin_x
        shifts = self._drag_edge_mask * offset_px * np.ptp(self._data_range) / self.width()
        start_time, end_time = self._drag_initial_range + shifts
        if start_time < end_time:
            self.range_changed.emit(start_time, end_time)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in RANGE_SHIFTS_BY_KEY:
            shifts = np.array(RANGE_SHIFTS_BY_KEY[event.key()]) * np.ptp(self._visible_range)
            start_time, end_time = self._visible_range + shifts
            self.range_changed.emit(start_time, end_time)
        else:
            super().keyPressEvent(event)
