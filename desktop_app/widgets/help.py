"""The dialog that shows the bundled help file."""

from importlib.metadata import version

from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from desktop_app.widgets.controls.basics import create_column
from resources import get_resource_path


class HelpDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Shelfcast {version('shelfcast')} help")
        self.text_browser = QTextBrowser(openLinks=False)
        self.text_browser.setAccessibleName("Help")
        self.text_browser.document().setDocumentMargin(18)
        self.text_browser.setMarkdown(get_resource_path("help.md").read_text("utf-8"))
        self.setLayout(create_column(self.text_browser))
        self.resize(680, 600)
