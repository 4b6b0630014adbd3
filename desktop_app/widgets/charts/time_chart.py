"""A time series chart with zoom, pan, legend toggles and a readout of the values under the pointer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from core.common import formatting
from core.common.arrays import Floats
from core.timeseries.calendar import Period
from core.timeseries.dates import Dates
from desktop_app.theme import CONCEPT_COLORS, get_theme_colors, resolve_color
from desktop_app.widgets import formats
from desktop_app.widgets.charts.plots import Plot
from desktop_app.widgets.charts.range_selector import RangeSelector
from desktop_app.widgets.controls.basics import create_column, create_label, format_tooltip

NAVIGATION_HINT = "Scroll to zoom, drag to move, double-click to see everything."
# Each item is a NumPy datetime unit, the allowed tick spacings in that unit, and the period that formats the labels.
TICK_STEPS = (
    ("h", (1, 3, 6, 12), Period.HOUR),
    ("D", (1, 2, 7, 14), Period.WEEK),
    ("M", (1, 2, 3, 6), Period.MONTH),
    ("Y", (1, 2, 5, 10, 50), Period.YEAR),
)
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class ChartLine:
    name: str
    dates: Dates
    values: Floats
    # A literal colour, or the name of a theme colour.
    color: str
    is_dashed: bool = False
    # True draws a ring at each value, and no line.
    is_scatter: bool = False
    # Maps an interval name, such as "80%", to (lower bounds, upper bounds).
    intervals: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    # Whether it is drawn from the last point of the chart's first line, so that the two meet.
    continues_actuals: bool = False


def compute_date_ticks(start_time: float, end_time: float, length_px: float) -> tuple[Period, list[float]]:
    """Return the period that formats the labels, and the tick positions. Times are in epoch seconds.

    Ticks lie on calendar boundaries, at the smallest spacing at which full labels fit in ``length_px``.
    """
    endpoints = np.array([start_time, end_time]).astype(np.int64).astype("datetime64[s]")
    for unit, spacings, label_period in TICK_STEPS:
        dtype = f"datetime64[{unit}]"
        start, end = endpoints.astype(dtype).astype(np.int64)
        label_width_px = 170 if unit == "h" else 95
        for spacing in spacings:
            if (end - start) / spacing <= length_px / label_width_px:
                tick_dates = np.arange(start - start % spacing, end + 1, spacing).astype(dtype)
                tick_times = convert_to_epoch_seconds(tick_dates)
                return label_period, [time for time in tick_times if start_time <= time <= end_time]
    return Period.YEAR, []


def convert_to_epoch_seconds(dates: Dates) -> Floats:
    return dates.astype("datetime64[s]").astype(np.int64).astype(float)


def _convert_date_to_seconds(date: np.datetime64) -> float:
    return float(convert_to_epoch_seconds(np.array([date]))[0])


class DateAxis(pg.AxisItem):
    def __init__(self) -> None:
        super().__init__("bottom")
        self._label_period = Period.YEAR

    def tickValues(
        self, start_time: float, end_time: float, length_px: float
    ) -> list[tuple[float, list[float]]]:
        self._label_period, ticks = compute_date_ticks(start_time, end_time, length_px)
        return [(1, ticks)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [formats.format_date(np.datetime64(int(value), "s"), self._label_period) for value in values]


class TimeChart(QWidget):
    date_clicked = Signal(object)

    def __init__(
        self,
        name: str,
        has_range_selector: bool = False,
        legend_column_count: int = 6,
        hint: str = NAVIGATION_HINT,
    ) -> None:
        super().__init__()
        self._hint = hint
        self.lines: Sequence[ChartLine] = ()
        self._period = Period.DAY
        self.events: Mapping[np.datetime64, str] = {}
        self.plot = Plot(name, DateAxis(), legend_column_count)
        self.plot.table_provider = self._build_table
        self.plot.setMouseEnabled(x=True, y=False)
        self.plot.setAutoVisible(y=True)
        self._cursor_line = pg.InfiniteLine(pen=pg.mkPen(get_theme_colors()["faint"]))
        marker_pen = pg.mkPen(get_theme_colors()["accent"], style=Qt.PenStyle.DotLine, width=2)
        self._marker_line = pg.InfiniteLine(pen=marker_pen)
        self._marker_date: np.datetime64 | None = None
        self.readout_label = create_label(hint, "quiet", word_wrap=False)
        self.readout_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.plot.scene().sigMouseMoved.connect(self._update_readout)
        self.plot.scene().sigMouseClicked.connect(self._handle_click)
        self.range_selector = RangeSelector()
        self.setLayout(create_column(self.plot, self.range_selector, self.readout_label, expanding=self.plot))
        self.range_selector.setVisible(has_range_selector)
        self.range_selector.range_changed.connect(
            lambda start_time, end_time: self.plot.setXRange(start_time, end_time, padding=0)
        )
        self.plot.sigXRangeChanged.connect(lambda _, x_range: self.range_selector.set_visible_range(*x_range))

    def show_lines(
        self,
        lines: Sequence[ChartLine],
        period: Period,
        unit: str,
        future_from: np.datetime64 | None = None,
        events: Mapping[np.datetime64, str] | None = None,
    ) -> None:
        """Draw ``lines``, label the y axis with ``unit``, and shade the dates from ``future_from`` onwards.

        The zoom is preserved while the date range is unchanged, so that series can be compared.
        """
        previous_time_range = self._compute_time_range()
        self.lines = lines
        self._period = period
        self.events = events or {}
        self.plot.redraw_callback = partial(self.show_lines, lines, period, unit, future_from, events)
        self.plot.clear()
        self.plot.set_axis_label("left", unit)
        self._reset_readout()
        if not lines:
            return
        start_time, end_time = self._compute_time_range()
        if future_from is not None:
            self._draw_future_region(_convert_date_to_seconds(future_from), end_time)
        legend_entries = []
        for line in lines:
            self._draw_intervals(line)
            if line.continues_actuals and line is not lines[0]:
                self._draw_connector(lines[0], line)
            item = self._draw_scatter(line) if line.is_scatter else self._draw_line(line)
            legend_entries.append((item, line.name))
        if self.events:
            legend_entries.append((self._draw_events(), "Events"))
        self.plot.set_legend(legend_entries)
        overview_lines = [
            (convert_to_epoch_seconds(line.dates), line.values, line.color) for line in (lines[0], lines[-1])
        ]
        self.range_selector.show_lines(overview_lines)
        for vertical_line in (self._cursor_line, self._marker_line):
            self.plot.addItem(vertical_line, ignoreBounds=True)
        self._cursor_line.hide()
        self.set_date_marker(self._marker_date)
        period_seconds = period.duration_days * _SECONDS_PER_DAY
        margin = 0.02 * (end_time - start_time) + period_seconds / 2
        self.plot.setLimits(xMin=start_time - margin, xMax=end_time + margin, minXRange=period_seconds)
        if previous_time_range != (start_time, end_time):
            self.set_visible_start(None)
        self.plot.enableAutoRange(axis="y")

    def set_visible_start(self, start: np.datetime64 | None) -> None:
        """Zoom to the dates from ``start`` onwards, or to all dates if ``start`` is None."""
        start_time, end_time = self._compute_time_range()
        if start is not None:
            start_time = _convert_date_to_seconds(start)
        self.plot.setXRange(start_time, end_time, padding=0.01)

    def set_date_marker(self, date: np.datetime64 | None) -> None:
        self._marker_date = date
        self._marker_line.setVisible(date is not None)
        if date is not None:
            self._marker_line.setPos(_convert_date_to_seconds(date))

    def _build_table(self) -> pd.DataFrame:
        columns = {}
        for line in self.lines:
            columns[line.name] = pd.Series(line.values, index=line.dates)
            for interval_name, (lower_bounds, upper_bounds) in line.intervals.items():
                columns[f"Lower {interval_name}"] = pd.Series(lower_bounds, index=line.dates)
                columns[f"Upper {interval_name}"] = pd.Series(upper_bounds, index=line.dates)
        return pd.DataFrame(columns).rename_axis("Date").reset_index()

    def _compute_time_range(self) -> tuple[float, float]:
        """Return the earliest and latest time of all lines in epoch seconds, or (0, 1) if there are no lines."""
        endpoints = [time for line in self.lines for time in convert_to_epoch_seconds(line.dates[[0, -1]])]
        return (min(endpoints), max(endpoints)) if endpoints else (0.0, 1.0)

    def _draw_future_region(self, start_time: float, end_time: float) -> None:
        fill_color = pg.mkColor(get_theme_colors()["accent"])
        fill_color.setAlpha(16)
        region = pg.LinearRegionItem(
            (start_time, end_time), brush=fill_color, pen=pg.mkPen(None), movable=False
        )
        self.plot.addItem(region, ignoreBounds=True)

    def _draw_intervals(self, line: ChartLine) -> None:
        fill_color = pg.mkColor(resolve_color(line.color))
        fill_color.setAlpha(38)
        for lower_bounds, upper_bounds in line.intervals.values():
            times = convert_to_epoch_seconds(line.dates)
            lower_curve = pg.PlotCurveItem(times, lower_bounds.astype(float), pen=pg.mkPen(None))
            upper_curve = pg.PlotCurveItem(times, upper_bounds.astype(float), pen=pg.mkPen(None))
            band = pg.FillBetweenItem(lower_curve, upper_curve, fill_color)
            self.plot.addItem(lower_curve, ignoreBounds=False)
            self.plot.addItem(upper_curve, ignoreBounds=False)
            self.plot.addItem(band, ignoreBounds=True)

    def _draw_line(self, line: ChartLine) -> pg.PlotDataItem:
        color = resolve_color(line.color)
        pen_style = Qt.PenStyle.DashLine if line.is_dashed else Qt.PenStyle.SolidLine
        is_observed = ~np.isnan(line.values)
        # Without a marker, a value between two missing values would be a line of zero length.
        is_isolated = is_observed[1:-1] & ~is_observed[2:] & ~is_observed[:-2]
        needs_markers = (
            (is_observed.sum() < 25 and not line.is_dashed)
            or is_observed.sum() == 1
            or is_isolated.mean() > 0.02
        )
        # Qt is slow to draw a long line with a wide pen, and a very long line with antialiasing.
        pixel_ratio = self.devicePixelRatioF()
        is_long = len(line.values) > 1200 / pixel_ratio
        is_very_long = len(line.values) > 3000 / pixel_ratio
        has_markers = needs_markers and not is_very_long
        times, values = convert_to_epoch_seconds(line.dates), line.values.astype(float)
        connections = "finite"
        if has_markers:
            # ScatterPlotItem warns if every value in view is NaN, so those are removed and the line is broken there.
            times, values = times[is_observed], values[is_observed]
            connections = np.append(is_observed[1:], False)[is_observed]
        return self.plot.plot(
            times,
            values,
            pen=self.plot.create_pen(color, width=1 if is_long else 1.6, style=pen_style),
            connect=connections,
            antialias=not is_very_long,
            symbol="o" if has_markers else None,
            symbolSize=4,
            symbolPen=None,
            symbolBrush=color,
        )

    def _draw_connector(self, actuals: ChartLine, line: ChartLine) -> None:
        if actuals.dates[-1] < line.dates[0] and not np.isnan(actuals.values[-1] + line.values[0]):
            times = convert_to_epoch_seconds(np.array([actuals.dates[-1], line.dates[0]]))
            values = np.array([actuals.values[-1], line.values[0]], float)
            self.plot.addItem(
                pg.PlotCurveItem(times, values, pen=self.plot.create_pen(line.color), antialias=True)
            )

    def _draw_events(self) -> pg.PlotDataItem:
        """Draw a tick at the foot of the plot for each event, and return a sample for the legend."""
        pen = self.plot.create_pen(CONCEPT_COLORS["event"], width=3)
        times = convert_to_epoch_seconds(np.array(list(self.events)))
        self.plot.addItem(pg.VTickGroup(times.tolist(), [0, 0.05], pen), ignoreBounds=True)
        return pg.PlotDataItem(pen=pen)

    def _draw_scatter(self, line: ChartLine) -> pg.PlotDataItem:
        is_observed = ~np.isnan(line.values)
        return self.plot.plot(
            convert_to_epoch_seconds(line.dates[is_observed]),
            line.values[is_observed].astype(float),
            pen=None,
            antialias=True,
            symbol="o",
            symbolSize=9,
            symbolPen=self.plot.create_pen(line.color),
            symbolBrush=None,
        )

    def _handle_click(self, event: Any) -> None:
        if event.double():
            self.set_visible_start(None)
        elif self._is_over_data(event.scenePos()):
            self.date_clicked.emit(self._find_nearest_date(event.scenePos()))

    def _is_over_data(self, scene_position: QPointF) -> bool:
        """Return whether the chart has lines and ``scene_position`` is within the plot area."""
        return bool(self.lines) and self.plot.getViewBox().sceneBoundingRect().contains(scene_position)

    def _find_nearest_date(self, scene_position: QPointF) -> np.datetime64:
        dates = np.concatenate([line.dates for line in self.lines])
        pointer_time = self.plot.getViewBox().mapSceneToView(scene_position).x()
        return dates[np.abs(convert_to_epoch_seconds(dates) - pointer_time).argmin()]

    def _reset_readout(self) -> None:
        self.readout_label.setText(self._hint if self.lines else "")

    def _update_readout(self, scene_position: QPointF) -> None:
        is_over_data = self._is_over_data(scene_position)
        self._cursor_line.setVisible(is_over_data)
        if not is_over_data:
            self._reset_readout()
            return
        date = self._find_nearest_date(scene_position)
        self._cursor_line.setPos(_convert_date_to_seconds(date))
        text = self._format_readout(date)
        self.readout_label.setText(text)
        if self.fontMetrics().horizontalAdvance(text) > self.readout_label.width():
            self.readout_label.setText("")
            QToolTip.showText(QCursor.pos(), "".join(map(format_tooltip, text.split("     "))), self.plot)

    def _format_readout(self, date: np.datetime64) -> str:
        value_texts = []
        interval_texts = []
        for line in self.lines:
            date_indices = np.flatnonzero(line.dates == date)
            for value in line.values[date_indices][~np.isnan(line.values[date_indices])]:
                value_texts.append(f"{line.name}: {formatting.format_number(value)}")
            for interval_name, (lower_bounds, upper_bounds) in line.intervals.items():
                for date_index in date_indices:
                    lower_text = formatting.format_number(lower_bounds[date_index])
                    upper_text = formatting.format_number(upper_bounds[date_index])
                    interval_texts.append(f"{interval_name} range: {lower_text} to {upper_text}")
        title = ", ".join(filter(None, [formats.format_date(date, self._period), self.events.get(date)]))
        return "     ".join([title, *value_texts, *interval_texts])
