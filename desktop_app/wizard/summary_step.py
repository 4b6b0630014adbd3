"""Step 5: the summary of the loaded dataset, and its data-quality notices."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLayout

from desktop_app.widgets.controls.basics import create_column, create_label
from desktop_app.widgets.dataset_summary import build_summary_layout
from desktop_app.wizard.step import WizardStep


class SummaryStep(WizardStep):
    fix_selected = Signal(object)
    title = "Health"
    prompt = "Do these agree with the system that the files came from?"

    def build_content(self) -> QLayout:
        dataset = self.import_preview.dataset
        if not dataset:
            return create_column(create_label("There is nothing to sum up until the files can be read."))
        return build_summary_layout(dataset, self.fix_selected.emit)
