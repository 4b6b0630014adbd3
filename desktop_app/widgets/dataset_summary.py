"""Summary statistics of an imported dataset, which a planner can check against the source files."""

from collections.abc import Sequence

from PySide6.QtWidgets import QGridLayout, QLayout

from core.common import formatting
from core.common.formatting import format_localized
from core.common.notices import Notice, format_count
from core.ingestion.config import VALUE_FROM_CELLS, VALUE_FROM_COLUMNS, VALUE_FROM_ROW_COUNT
from core.ingestion.dataset import Dataset
from core.timeseries.calendar import Period
from desktop_app.widgets import formats
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart
from desktop_app.widgets.controls.basics import STRETCH, create_column, create_label, create_tile
from desktop_app.widgets.data_health import FixCallback, build_health_layout


def build_summary_layout(dataset: Dataset, on_fix_selected: FixCallback) -> QLayout:
    grid = QGridLayout()
    grid.setVerticalSpacing(12)
    for tile_index, (caption, value_text) in enumerate(_format_statistics(dataset).items()):
        row_index, column_index = divmod(tile_index, 2)
        grid.addLayout(create_tile(value_text, caption), row_index, column_index)
    grid.setContentsMargins(0, 0, 0, 10)
    return create_column(grid, build_health_layout(dataset, on_fix_selected), STRETCH)


def _format_statistics(dataset: Dataset) -> dict[str, str]:
    """Return the text of each summary tile, keyed by its caption."""
    panel = dataset.panel
    series_caption = "Series"
    if dataset.forecast_only_series_count:
        series_caption += f", and {format_localized(dataset.forecast_only_series_count)} with no history"
    decimal_places = 0 if round(dataset.control_total, 2).is_integer() else 2
    return {
        "Rows of history": format_localized(dataset.source_row_count),
        series_caption: format_localized(panel.series_count - dataset.forecast_only_series_count),
        "First date": formats.format_date(dataset.first_date),
        "Last date": formats.format_date(dataset.last_date),
        "Control total, as read": formatting.format_fixed(dataset.control_total, decimal_places),
        "To forecast": format_count(dataset.horizon, panel.period.noun),
    }


def build_notice_list(notices: Sequence[Notice]) -> QLayout:
    if not notices:
        return create_column(create_label("Nothing to report.", "quiet"))
    return create_column(*(create_label(f"•  {notice.message}") for notice in notices))


def format_unit_label(dataset: Dataset, period: Period | None = None) -> str:
    """Return a label such as "Sales per week". ``period`` defaults to the period of ``dataset``."""
    value_column = dataset.import_config.value
    labels_by_sentinel = {
        VALUE_FROM_CELLS: "Sales",
        VALUE_FROM_COLUMNS: "Sales",
        VALUE_FROM_ROW_COUNT: "Rows",
    }
    value_label = labels_by_sentinel.get(value_column or "", value_column)
    period = period or dataset.panel.period
    label = f"{value_label} per {period.noun}"
    return label[:1].upper() + label[1:]


def draw_total(chart: TimeChart, dataset: Dataset) -> None:
    """Draw the history of ``dataset``, summed over all series, on ``chart``."""
    panel = dataset.panel
    total_line = ChartLine(
        name="All series together",
        dates=panel.dates[: panel.history_length],
        values=dataset.period_totals,
        color="history",
    )
    chart.show_lines([total_line], panel.period, format_unit_label(dataset))
