"""Draws the outlook and waterfall charts as vector graphics, so that they are independent of resolution."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from core.common.arrays import Floats
from core.common.formatting import format_compact_number, format_fixed
from core.planning.bridge import UNCOMPARED_LABEL
from core.planning.query import PlanLine
from core.reporting.report.blocks import OutlookChartBlock, WaterfallBlock
from desktop_app.pdf.style import (
    ALIGN_HCENTER,
    ALIGN_RIGHT,
    CONTENT_WIDTH,
    LayoutItem,
    TextStyle,
    resolve_print_colour,
)
from desktop_app.theme import CONCEPT_COLORS, get_line_color

AXIS_LABEL_STYLE = TextStyle(76, colour="quiet")
BAR_LABEL_STYLE = TextStyle(82)
ACTUALS_COLOUR = CONCEPT_COLORS["actuals"]
FORECAST_COLOUR = CONCEPT_COLORS["final"]
INTERVAL_COLOUR = "text"
REFERENCE_COLOURS = {PlanLine.LAST_YEAR: "faint", PlanLine.BUDGET: get_line_color(1)}
BAR_HEIGHT = 140


def build_outlook_chart_items(block: OutlookChartBlock) -> Iterator[LayoutItem]:
    chart = _OutlookChart(block)
    yield LayoutItem(height=chart.height, draw=chart.draw_chart)


class _OutlookChart:
    """A bar chart with a legend above it, and a value axis that includes zero."""

    def __init__(self, block: OutlookChartBlock) -> None:
        self._labels = block.labels
        self._lines = block.lines
        self._plot_rect = QRectF(380, 200, CONTENT_WIDTH - 380, 1600)
        values = np.concatenate([[0], *block.lines.values()])
        self._value_ticks = _compute_value_ticks(np.nanmin(values), np.nanmax(values))
        self._slot_width = self._plot_rect.width() / len(block.labels)
        self._x_positions = self._plot_rect.left() + self._slot_width * (np.arange(len(block.labels)) + 0.5)
        self._legend_left = self._plot_rect.left()

    @property
    def height(self) -> float:
        return self._plot_rect.bottom() + 250

    def draw_chart(self, painter: QPainter) -> None:
        self._legend_left = self._plot_rect.left()
        self._draw_axes(painter)
        actuals = np.nan_to_num(self._lines[PlanLine.ACTUALS])
        self._draw_bars(painter, "Actuals", ACTUALS_COLOUR, np.zeros_like(actuals), actuals)
        self._draw_bars(
            painter,
            PlanLine.FORECAST.label,
            FORECAST_COLOUR,
            actuals,
            np.nan_to_num(self._lines[PlanLine.FINAL]),
        )
        self._draw_intervals(painter)
        for line, colour in REFERENCE_COLOURS.items():
            if not np.isnan(self._lines[line]).all():
                self._draw_line(painter, line, colour)

    def _compute_y_positions(self, values: Floats) -> Floats:
        y_range = [self._plot_rect.bottom(), self._plot_rect.top()]
        return np.interp(values, self._value_ticks[[0, -1]], y_range)

    def _draw_axes(self, painter: QPainter) -> None:
        plot_left = self._plot_rect.left()
        y_positions = self._compute_y_positions(self._value_ticks)
        for tick_value, tick_y in zip(self._value_ticks, y_positions, strict=True):
            gridline_rect = QRectF(plot_left, tick_y - 2, self._plot_rect.width(), 4)
            painter.fillRect(gridline_rect, resolve_print_colour("line"))
            label_rect = QRectF(0, tick_y - 60, plot_left - 40, 120)
            AXIS_LABEL_STYLE.draw_elided_text(
                painter, label_rect, format_compact_number(tick_value), ALIGN_RIGHT
            )
        previous_year = ""
        for label, x_position in zip(self._labels, self._x_positions, strict=True):
            # The word with the year goes on a second line, where it changes.
            words = label.split()
            year = next((word for word in words[:2] if word[-4:].isdigit() and len(words) > 1), "")
            texts = " ".join(word for word in words if word != year), year if year != previous_year else ""
            previous_year = year
            for line_index, text in enumerate(texts):
                text_rect = QRectF(
                    x_position - 500, self._plot_rect.bottom() + 25 + 100 * line_index, 1000, 100
                )
                AXIS_LABEL_STYLE.draw_elided_text(painter, text_rect, text, ALIGN_HCENTER)

    def _draw_bars(self, painter: QPainter, label: str, colour: str, starts: Floats, ends: Floats) -> None:
        if np.allclose(starts, ends):
            return
        width = min(0.62 * self._slot_width, 500)
        y_ranges = zip(self._compute_y_positions(starts), self._compute_y_positions(ends), strict=True)
        for x_position, (start_y, end_y) in zip(self._x_positions, y_ranges, strict=True):
            bar_rect = QRectF(x_position - width / 2, start_y, width, end_y - start_y).normalized()
            painter.fillRect(bar_rect, resolve_print_colour(colour))
        painter.fillRect(
            QRectF(self._add_legend_entry(painter, label), 30, 140, 80), resolve_print_colour(colour)
        )

    def _draw_intervals(self, painter: QPainter) -> None:
        left = self._add_legend_entry(painter, "Likely range (80%)")
        lower, upper = (
            self._compute_y_positions(self._lines[line]) for line in (PlanLine.LOWER_80, PlanLine.UPPER_80)
        )
        painter.setPen(QPen(resolve_print_colour(INTERVAL_COLOUR), 9))
        for x, lower_y, upper_y in [
            *zip(self._x_positions, lower, upper, strict=True),
            (left + 100, 115, 25),
        ]:
            if np.isfinite(lower_y + upper_y):
                painter.drawLine(QLineF(x, lower_y, x, upper_y))
                painter.drawLines([QLineF(x - 28, y, x + 28, y) for y in (lower_y, upper_y)])

    def _draw_line(self, painter: QPainter, line: PlanLine, colour: str) -> None:
        left = self._add_legend_entry(painter, line.label)
        y_positions = self._compute_y_positions(self._lines[line])
        pen = QPen(resolve_print_colour(colour), 13)
        pen.setCapStyle(Qt.PenCapStyle.RoundCap)
        pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
        painter.strokePath(pg.arrayToQPath(self._x_positions, y_positions, connect="finite"), pen)
        painter.setPen(pen)
        painter.setBrush(pen.color())
        painter.drawLine(QLineF(left, 70, left + 140, 70))
        for index in np.flatnonzero(~np.isnan(y_positions)):
            painter.drawEllipse(QPointF(self._x_positions[index], y_positions[index]), 13, 13)

    def _add_legend_entry(self, painter: QPainter, label: str) -> float:
        """Draw ``label``, and return the left edge of the space for its symbol."""
        left = self._legend_left
        AXIS_LABEL_STYLE.draw_elided_text(painter, QRectF(left + 180, 10, 1200, 120), label)
        self._legend_left += 320 + AXIS_LABEL_STYLE.measure_width(label)
        return left


def _compute_value_ticks(min_value: float, max_value: float) -> Floats:
    """Return ticks that cover the range in about five intervals of 1, 2, 2.5 or 5 times a power of ten."""
    min_spacing = (max_value - min_value) / 5 or 1
    candidates = 10 ** np.floor(np.log10(min_spacing)) * np.array([1, 2, 2.5, 5, 10])
    spacing = candidates[candidates >= min_spacing * 0.999][0]
    first_multiple = np.floor(min_value / spacing)
    last_multiple = max(np.ceil(max_value / spacing), 1)
    return spacing * np.arange(first_multiple, last_multiple + 1)


@dataclass(frozen=True)
class _WaterfallBar:
    label: str
    value_text: str
    start_x: float
    end_x: float
    colour: str
    is_total: bool = False


def build_waterfall_items(block: WaterfallBlock) -> Iterator[LayoutItem]:
    """Yield a horizontal waterfall. Its totals are markers instead of bars, so the axis need not start at zero."""
    bars = _build_waterfall_bars(block)

    def draw_waterfall(painter: QPainter) -> None:
        for row_index, bar in enumerate(bars):
            _draw_waterfall_bar(
                painter, bar, row_top=row_index * BAR_HEIGHT, has_connector=bar is not bars[-1]
            )

    yield LayoutItem(height=len(bars) * BAR_HEIGHT + 130, draw=draw_waterfall)


def _build_waterfall_bars(block: WaterfallBlock) -> list[_WaterfallBar]:
    start_label, start_value = block.start_total
    end_label, end_value = block.end_total
    running_totals = start_value + np.cumsum([0, *block.steps])
    value_range = [running_totals.min(), running_totals.max() + 1e-9]
    x_positions = np.interp(running_totals, value_range, [1800, CONTENT_WIDTH - 900])
    step_bars = [
        _WaterfallBar(
            label=str(label),
            value_text=format_fixed(change, block.decimal_places, signed=True),
            start_x=x_positions[step_index],
            end_x=x_positions[step_index + 1],
            colour="faint" if label == UNCOMPARED_LABEL else get_line_color(2 if change >= 0 else 4),
        )
        for step_index, (label, change) in enumerate(block.steps.items())
    ]
    return [
        _build_total_marker(
            start_label, format_fixed(start_value, block.decimal_places), x_positions[0], colour="text"
        ),
        *step_bars,
        _build_total_marker(
            end_label, format_fixed(end_value, block.decimal_places), x_positions[-1], colour="accent"
        ),
    ]


def _build_total_marker(label: str, value_text: str, x_position: float, colour: str) -> _WaterfallBar:
    return _WaterfallBar(
        label=label,
        value_text=value_text,
        start_x=x_position,
        end_x=x_position,
        colour=colour,
        is_total=True,
    )


def _draw_waterfall_bar(painter: QPainter, bar: _WaterfallBar, *, row_top: int, has_connector: bool) -> None:
    """Draw ``bar`` with its label and value and, if ``has_connector``, a line down to the next row."""
    if has_connector:
        painter.fillRect(QRectF(bar.end_x - 2, row_top + 40, 4, BAR_HEIGHT), resolve_print_colour("faint"))
    left_x, right_x = sorted([bar.start_x, bar.end_x])
    # The padding gives a total, or a change of zero, a visible width.
    padding = 12 if bar.is_total else 3
    bar_rect = QRectF(left_x - padding, row_top + 25, right_x - left_x + 2 * padding, BAR_HEIGHT - 50)
    painter.fillRect(bar_rect, resolve_print_colour(bar.colour))
    style = TextStyle(BAR_LABEL_STYLE.font_size, is_bold=bar.is_total)
    style.draw_elided_text(painter, QRectF(0, row_top, 1720, BAR_HEIGHT), bar.label)
    value_rect = QRectF(CONTENT_WIDTH - 850, row_top, 850, BAR_HEIGHT)
    scale = min(1, 0.95 * value_rect.width() / style.measure_width(bar.value_text))
    style = TextStyle(int(scale * style.font_size), is_bold=bar.is_total)
    style.draw_elided_text(painter, value_rect, bar.value_text, ALIGN_RIGHT)
