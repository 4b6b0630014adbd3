"""Renders a ``Figure`` of the Explore page as a card with a title, a caption and a chart."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from core.analysis.figure import Figure, Graph, Heatmap, Ranking, Trace
from core.common.arrays import Floats
from core.common.formatting import format_localized
from desktop_app.theme import get_line_color, get_theme_colors, resolve_color
from desktop_app.widgets.charts.plots import Bar, BarChart, NumberAxis, Plot
from desktop_app.widgets.charts.time_chart import DateAxis, convert_to_epoch_seconds
from desktop_app.widgets.controls.basics import create_card, create_column, create_label

CARD_HEIGHT_PX = 310
MAX_TICKS = 12
_POSITIVE_COLOR = get_line_color(0)
_NEGATIVE_COLOR = get_line_color(4)


def create_figure_card(figure: Figure) -> QFrame:
    chart = figure.chart
    if isinstance(chart, Graph):
        plot = _create_graph_plot(chart)
    elif isinstance(chart, Ranking):
        plot = _create_ranking_plot(chart)
    else:
        plot = _create_heatmap_plot(chart)
    plot.setAccessibleName(figure.title)
    plot.setAccessibleDescription(figure.caption)
    plot.table_provider = chart.build_table
    # Wheel events propagate to the parent, so that they scroll the page.
    plot.wheelEvent = lambda event: event.ignore()
    title_label = create_label(figure.title, "heading")
    caption_label = create_label(figure.caption, "quiet")
    card = create_card(create_column(title_label, caption_label, plot, expanding=plot))
    card.setFixedHeight(CARD_HEIGHT_PX)
    return card


def _truncate_label(plot: Plot, text: object, max_width_px: int) -> str:
    return plot.fontMetrics().elidedText(str(text), Qt.TextElideMode.ElideMiddle, max_width_px)


def _has_dates(trace: Trace) -> bool:
    return trace.x.dtype.kind == "M"


def _create_graph_plot(graph: Graph) -> Plot:
    bottom_axis = DateAxis() if _has_dates(graph.traces[0]) else NumberAxis("bottom")
    plot = Plot("", bottom_axis, legend_column_count=3)
    plot.set_axis_label("left", graph.y_label)
    if graph.x_label:
        plot.set_axis_label("bottom", graph.x_label)
    if graph.tick_labels:
        ticks = [
            (position, _truncate_label(plot, label, max_width_px=66))
            for position, label in graph.tick_labels.items()
        ]
        plot.getAxis("bottom").setTicks([ticks])
    legend_entries = []
    for trace_index, trace in enumerate(graph.traces):
        item = _draw_trace(plot, trace, resolve_color(get_line_color(trace_index)))
        legend_entries.append((item, _truncate_label(plot, trace.name, max_width_px=100)))
    if len(legend_entries) > 1:
        plot.set_legend(legend_entries)
    return plot


def _draw_trace(plot: Plot, trace: Trace, color: str) -> pg.GraphicsObject:
    """Add ``trace`` to ``plot``, and return the item that represents it in the legend."""
    x_values = convert_to_epoch_seconds(trace.x) if _has_dates(trace) else trace.x.astype(float)
    y_values = trace.y.astype(float)
    point_count = len(x_values)
    if trace.style == "dots":
        fill_color = pg.mkColor(color)
        fill_color.setAlpha(110 if point_count > 300 else 230)
        return plot.plot(
            x_values,
            y_values,
            pen=None,
            symbol="o",
            symbolSize=5 if point_count > 1 else 11,
            symbolPen=None,
            symbolBrush=fill_color,
        )
    if trace.style == "guide":
        pen = pg.mkPen(get_theme_colors()["quiet"], style=Qt.PenStyle.DashLine)
        return plot.plot(x_values, y_values, pen=pen, connect="finite")
    if trace.style == "line":
        # Qt draws pens wider than one pixel many times more slowly.
        pen = plot.create_pen(color, width=1.6 if point_count < 200 else 1)
        return plot.plot(x_values, y_values, pen=pen, connect="finite", antialias=point_count < 3000)
    min_spacing = np.diff(x_values).min() if point_count > 1 else 1
    bar_width = 0.75 * min_spacing
    if trace.style != "bars":
        return _draw_box_plot(plot, x_values, percentiles=y_values, bar_width=bar_width, color=color)
    bars = pg.BarGraphItem(
        x=x_values, height=np.nan_to_num(y_values), width=bar_width, brush=color, pen=pg.mkPen(None)
    )
    plot.addItem(bars)
    return bars


def _draw_box_plot(
    plot: Plot, x_values: Floats, percentiles: Floats, bar_width: float, color: str
) -> pg.BarGraphItem:
    """``percentiles`` has a row for each of ``x_values``: the 5th, 25th, 50th, 75th and 95th percentiles."""
    whisker_ends = percentiles[:, [0, 4]].ravel()
    plot.plot(np.repeat(x_values, 2), whisker_ends, connect="pairs", pen=plot.create_pen(color, width=2))
    boxes = pg.BarGraphItem(
        x=x_values, y0=percentiles[:, 1], y1=percentiles[:, 3], width=0.6 * bar_width, brush=color, pen=color
    )
    median_x_values = (x_values[:, None] + np.array([-0.3, 0.3]) * bar_width).ravel()
    median_pen = plot.create_pen(resolve_color(get_line_color(1)), width=2)
    median_lines = plot.plot(
        median_x_values, np.repeat(percentiles[:, 2], 2), connect="pairs", pen=median_pen
    )
    median_lines.setZValue(1)
    plot.addItem(boxes)
    return boxes


def _create_ranking_plot(ranking: Ranking) -> Plot:
    bars: list[Bar] = []
    for name, value in ranking.amounts.items():
        color = _NEGATIVE_COLOR if value < 0 else _POSITIVE_COLOR
        bars.append((str(name), 0, value, format_localized(value, ranking.format_spec), color))
    plot = BarChart("")
    plot.show_bars(bars)
    return plot


def _create_heatmap_plot(heatmap: Heatmap) -> Plot:
    plot = Plot("", NumberAxis("bottom"))
    plot.showGrid(y=False)
    plot.invertY()
    values = heatmap.cells.to_numpy(float)
    image = pg.ImageItem(_compute_heatmap_pixels(heatmap, values), axisOrder="row-major", levels=(0, 255))
    image.setPos(-0.5, -0.5)
    plot.addItem(image)
    if heatmap.format_spec:
        for row_index, column_index in np.argwhere(~np.isnan(values)):
            text = format_localized(values[row_index, column_index], heatmap.format_spec)
            text_item = pg.TextItem(text, get_theme_colors()["text"], anchor=(0.5, 0.5))
            text_item.setPos(column_index, row_index)
            plot.addItem(text_item)
    _configure_heatmap_axes(plot, heatmap)
    return plot


def _compute_heatmap_pixels(heatmap: Heatmap, values: Floats) -> np.ndarray:
    """Return rows × columns × RGBA for ``values``. The hue shows the sign, and the opacity the magnitude."""
    is_observed = ~np.isnan(values)
    is_zero_based = heatmap.is_diverging or heatmap.format_spec
    scale_origin = 0 if is_zero_based else values[is_observed].min(initial=np.inf)
    offsets = values - scale_origin
    magnitudes = np.nan_to_num(np.abs(offsets))
    intensities = magnitudes / (magnitudes.max() or 1)
    pixels = np.where(
        (offsets < 0)[..., None],
        pg.mkColor(resolve_color(_NEGATIVE_COLOR)).getRgb(),
        pg.mkColor(resolve_color(_POSITIVE_COLOR)).getRgb(),
    )
    # Cells that show their value are less opaque, so that the text is legible.
    alpha_range = 135 if heatmap.format_spec else 240
    pixels[..., 3] = np.where(is_observed, 15 + intensities * alpha_range, 0)
    return pixels.astype(np.uint8)


def _configure_heatmap_axes(plot: Plot, heatmap: Heatmap) -> None:
    row_count, column_count = heatmap.cells.shape
    row_labels = [_truncate_label(plot, label, max_width_px=120) for label in heatmap.cells.index]
    column_labels = list(heatmap.cells.columns)
    # If both axes have the same labels, the rows are numbered and the columns show only the numbers.
    if list(heatmap.cells.index) == column_labels:
        row_labels = [f"{label}  {row_number}" for row_number, label in enumerate(row_labels, start=1)]
        column_labels = list(range(1, column_count + 1))
    left_axis = plot.getAxis("left")
    left_axis.setTicks([list(enumerate(row_labels))])
    left_axis.setWidth(max(map(plot.fontMetrics().horizontalAdvance, row_labels)) + 14)
    tick_step = 1 if column_count <= MAX_TICKS else column_count // 4
    column_ticks = []
    for column_index in range(tick_step // 2, column_count, tick_step):
        max_width_px = max(32, 300 * tick_step // column_count)
        column_ticks.append((column_index, _truncate_label(plot, column_labels[column_index], max_width_px)))
    bottom_axis = plot.getAxis("bottom")
    bottom_axis.setTicks([column_ticks])
    for axis in (left_axis, bottom_axis):
        axis.setStyle(tickLength=0, hideOverlappingLabels=False, textFillLimits=[(0, 10)])
    plot.setRange(xRange=(-0.5, column_count - 0.5), yRange=(-0.5, row_count - 0.5), padding=0)
