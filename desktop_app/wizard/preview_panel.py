"""The live preview: a chart of total sales under the current options, above the file preview."""

from PySide6.QtWidgets import QWidget

from core.common.notices import format_count
from core.ingestion.dataset import Dataset
from core.timeseries.calendar import Period
from desktop_app.widgets.charts.time_chart import TimeChart
from desktop_app.widgets.controls.basics import create_card, create_column, create_label
from desktop_app.widgets.dataset_summary import draw_total
from desktop_app.wizard.file_preview import FilePreview
from desktop_app.wizard.import_preview import ImportPreview


class PreviewPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.caption_label = create_label(variant="heading")
        self.chart = TimeChart("Total sales")
        self.file_preview = FilePreview()
        chart_card = create_card(create_column(self.caption_label, self.chart, expanding=self.chart))
        file_card = create_card(create_column(self.file_preview))
        layout = create_column()
        layout.addWidget(chart_card, stretch=1)
        layout.addWidget(file_card, stretch=1)
        self.setLayout(layout)

    def show_preview(self, preview: ImportPreview) -> None:
        self.file_preview.show_preview(preview)
        self.show_total(preview.dataset)

    def show_total(self, dataset: Dataset | None) -> None:
        self.chart.setVisible(bool(dataset))
        if dataset:
            self.caption_label.setText(_describe_dataset(dataset))
            draw_total(self.chart, dataset)
        else:
            self.caption_label.setText("The chart appears once the files can be read.")
            self.chart.show_lines([], Period.DAY, "")


def _describe_dataset(dataset: Dataset) -> str:
    """Return a caption such as "6 series by store and product, over 157 weeks"."""
    panel = dataset.panel
    key_names = dataset.import_config.by
    series_text = format_count(panel.series_count - dataset.forecast_only_series_count, "series", "series")
    keys_text = f" by {' and '.join(key_names)}" if key_names else ""
    return f"{series_text}{keys_text}, over {format_count(panel.history_length, panel.period.noun)}"
