"""A table of a chart's values, with one column per period, which can be copied into a spreadsheet."""

import numpy as np
import pandas as pd
from PySide6.QtGui import QGuiApplication, QKeySequence

from core.common import formatting
from core.common.arrays import Floats
from core.timeseries.calendar import Period
from core.timeseries.dates import Dates
from desktop_app.widgets import formats
from desktop_app.widgets.controls.basics import add_context_action
from desktop_app.widgets.tables.frame_view import FrameView

# Later periods are copied but not displayed, because their layout would be slow.
MAX_DISPLAYED_PERIODS = 400


class NumberGrid(FrameView):
    def __init__(self) -> None:
        super().__init__("The forecast's numbers")
        self._values_by_date = pd.DataFrame()
        self.setToolTip("Ctrl+C copies the whole table, for a spreadsheet.")
        add_context_action(self, "Copy the table", QKeySequence.StandardKey.Copy, self._copy_table)

    def show_numbers(self, dates: Dates, period: Period, rows: dict[str, Floats]) -> None:
        """``rows`` maps each row label to one value per element of ``dates``."""
        self._values_by_date = pd.DataFrame(rows, index=pd.DatetimeIndex(dates), dtype=float)
        date_labels = [formats.format_date(date, period) for date in dates[:MAX_DISPLAYED_PERIODS]]
        displayed_values = self._values_by_date[:MAX_DISPLAYED_PERIODS].set_axis(date_labels)
        self.show_frame(displayed_values.T.rename_axis("").reset_index())
        self.set_visible_row_count(len(rows))

    def resizeColumnsToContents(self) -> None:
        """Give all period columns the same width, which avoids measuring every cell."""
        max_magnitude = float(np.nan_to_num(self._values_by_date.abs().max(axis=None)))
        sample_texts = (formatting.format_number(-max_magnitude), *self.frame_model.frame.columns[1:13])
        text_width = max(map(self.fontMetrics().horizontalAdvance, sample_texts))
        self.horizontalHeader().setDefaultSectionSize(text_width + 18)
        self.resizeColumnToContents(0)

    def _copy_table(self) -> None:
        date_labels = self._values_by_date.index.astype(str)
        copy_numbers(self._values_by_date.set_axis(date_labels).T)


def copy_numbers(table: pd.DataFrame) -> None:
    """Copy ``table`` to the clipboard as tab-separated text, rounded to three decimal places."""
    # A spreadsheet parses pasted numbers with the system's decimal separator.
    text = table.round(3).to_csv(sep="\t", decimal=formatting.get_decimal_separator(), lineterminator="\n")
    QGuiApplication.clipboard().setText(text)
