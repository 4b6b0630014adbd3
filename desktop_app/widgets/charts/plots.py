"""The base class of all charts, numeric axes, and the bar and sequence charts."""

import html
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QPen
from PySide6.QtWidgets import QSizePolicy

from core.common import formatting
from core.common.arrays import Floats
from desktop_app.theme import get_theme_colors, resolve_color, theme
from desktop_app.widgets.charts.chart_export import add_export_actions

# The elements are the name, the start value, the end value, the value text and the colour.
type Bar = tuple[str, float, float, str, str]
# The elements are the plotted item and its name.
type _LegendEntry = tuple[pg.PlotDataItem, str]


class NumberAxis(pg.AxisItem):
    def __init__(self, side: str = "left") -> None:
        super().__init__(side)
        self.enableAutoSIPrefix(False)

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [formatting.format_compact_number(value) for value in values]


class IntegerAxis(NumberAxis):
    def tickValues(
        self, min_value: float, max_value: float, length_px: float
    ) -> list[tuple[float, list[float]]]:
        return [
            (spacing, [tick for tick in ticks if tick == round(tick)])
            for spacing, ticks in super().tickValues(min_value, max_value, length_px)
        ]


class Plot(pg.PlotWidget):
    """A plot that follows the theme and has export actions.

    ``redraw_callback`` draws the current data again after a theme change. ``table_provider`` returns the plotted
    data for export.
    """

    def __init__(self, name: str, bottom_axis: pg.AxisItem, legend_column_count: int = 0) -> None:
        self.redraw_callback: Callable[[], None] | None = None
        super().__init__(axisItems={"left": NumberAxis(), "bottom": bottom_axis}, enableMenu=False)
        self.setAccessibleName(name)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setMinimumSize(200, 120)
        self.hideButtons()
        self.setMouseEnabled(x=False, y=False)
        self.showGrid(y=True, alpha=0.15)
        self._apply_theme_colors()
        theme.changed.connect(self._apply_theme_colors)
        self._legend_column_count = legend_column_count
        self._legend: pg.LegendItem | None = None
        # The (name, text colour) of each legend entry. The legend is reused while these are unchanged.
        self._legend_cache_key: list[tuple[str, str]] = []
        self.table_provider: Callable[[], pd.DataFrame] = pd.DataFrame
        add_export_actions(self, lambda: self.table_provider())

    def _apply_theme_colors(self) -> None:
        colors = get_theme_colors()
        self.setBackground(colors["base"])
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.setPen(colors["faint"])
            axis.setTextPen(colors["quiet"])
            axis.setStyle(maxTickLevel=0)
        if self.redraw_callback:
            self.redraw_callback()

    def create_pen(self, color: str, width: float = 1.6, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
        """Create a pen with ``width`` scaled by the device pixel ratio, because chart pens use device pixels.

        A ``width`` of 1 is not scaled, because Qt draws one-pixel lines many times faster.
        """
        scale = self.devicePixelRatioF() if width > 1 else 1
        return pg.mkPen(resolve_color(color), width=width * scale, style=style)

    def set_axis_label(self, side: str, text: str) -> None:
        self.setLabel(side, html.escape(text), color=get_theme_colors()["quiet"])

    def set_legend(self, entries: Sequence[_LegendEntry]) -> None:
        """Show a legend above the plot, where it covers no data. Clicking an entry toggles its line."""
        cache_key = [(name, get_theme_colors()["text"]) for _, name in entries]
        if self._legend is None or cache_key != self._legend_cache_key:
            self._legend_cache_key = cache_key
            self._rebuild_legend(entries)
            return
        # Reusing the legend is much faster than rebuilding it, and hidden lines remain hidden.
        for (sample, _), (line, _) in zip(self._legend.items, entries, strict=True):
            line.setVisible(sample.item.isVisible())
            sample.item = line
        self._legend.update()

    def _rebuild_legend(self, entries: Sequence[_LegendEntry]) -> None:
        plot_layout = self.getPlotItem().layout
        if previous_item := plot_layout.itemAt(0, 1):
            plot_layout.removeItem(previous_item)
            previous_item.hide()
        if self._legend is not None:
            self.scene().removeItem(self._legend)
        legend = pg.LegendItem(
            labelTextColor=get_theme_colors()["text"], colCount=self._legend_column_count, verSpacing=-6
        )
        legend.layout.setContentsMargins(0, 0, 0, 0)
        legend.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Maximum)
        for line, name in entries:
            legend.addItem(line, html.escape(name))
        plot_layout.addItem(legend, 0, 1)
        plot_layout.setRowMaximumHeight(0, 200)
        self._legend = legend


class SequenceChart(Plot):
    """Plots values against a one-based index, such as the forecast step or the trial number."""

    def __init__(self, name: str) -> None:
        super().__init__(name, IntegerAxis("bottom"), legend_column_count=3)

    def show_lines(
        self,
        lines: Sequence[tuple[str, Floats, str]],
        x_label: str,
        y_label: str,
        scatter_names: Sequence[str] = (),
    ) -> None:
        """Each of ``lines`` is (name, values, colour). Those in ``scatter_names`` are drawn as markers only."""

        def build_table() -> pd.DataFrame:
            columns = {name: pd.Series(values, index=range(1, len(values) + 1)) for name, values, _ in lines}
            return pd.DataFrame(columns).rename_axis(x_label).reset_index()

        self.redraw_callback = partial(self.show_lines, lines, x_label, y_label, scatter_names)
        self.table_provider = build_table
        self.clear()
        self.set_axis_label("bottom", x_label)
        self.set_axis_label("left", y_label)
        legend_entries = []
        for name, values, color in lines:
            is_scatter = name in scatter_names
            has_markers = is_scatter or len(values) < 3
            item = self.plot(
                np.arange(1, len(values) + 1),
                np.asarray(values, float),
                pen=None if is_scatter else self.create_pen(color),
                antialias=True,
                symbol="o" if has_markers else None,
                symbolSize=7,
                symbolPen=None,
                symbolBrush=resolve_color(color),
            )
            legend_entries.append((item, name))
        self.set_legend(legend_entries)


class BarChart(Plot):
    """Horizontal bars, each labelled with its name and its value."""

    def __init__(self, name: str) -> None:
        super().__init__(name, NumberAxis("bottom"))
        self.bars: Sequence[Bar] = ()
        self.showGrid(y=False)
        self.hideAxis("bottom")
        self.getAxis("left").setStyle(tickLength=0, hideOverlappingLabels=False, textFillLimits=[(0, 10)])
        self.invertY()

    def show_bars(self, bars: Sequence[Bar]) -> None:
        self.bars = bars
        self.redraw_callback = partial(self.show_bars, bars)
        self.table_provider = lambda: pd.DataFrame(
            [(name, end - start) for name, start, end, *_ in bars], columns=["name", "value"]
        )
        self.clear()
        self._set_bar_names([name for name, *_ in bars])
        endpoints: list[float] = [0]
        for bar_index, bar in enumerate(bars):
            self._draw_bar(bar_index, bar)
            _, start, end, *_ = bar
            endpoints += [start, end]
        text_margin = 0.7 * (np.ptp(endpoints) or 1)
        self.setRange(
            xRange=(min(endpoints), max(endpoints) + text_margin),
            yRange=(-0.6, max(len(bars), 5) - 0.4),
            padding=0,
        )

    def _set_bar_names(self, names: list[str]) -> None:
        font_metrics = self.fontMetrics()
        labels = [font_metrics.elidedText(name, Qt.TextElideMode.ElideRight, 210) for name in names]
        axis = self.getAxis("left")
        axis.setTextPen(get_theme_colors()["text"])
        axis.setPen(pg.mkPen(None))
        axis.setTicks([list(enumerate(labels))])
        axis.setWidth(max(map(font_metrics.horizontalAdvance, labels), default=0) + 14)

    def _draw_bar(self, bar_index: int, bar: Bar) -> None:
        _, start, end, value_text, color = bar
        bar_item = pg.BarGraphItem(
            x0=[min(start, end)],
            x1=[max(start, end)],
            y=[bar_index],
            height=0.62,
            brush=resolve_color(color),
            pen=resolve_color(color),
        )
        self.addItem(bar_item)
        text_item = pg.TextItem(value_text, get_theme_colors()["text"], anchor=(0, 0.5))
        text_item.setPos(max(start, end), bar_index)
        self.addItem(text_item)
