"""The title, company, logo, paper size and detail of the reports."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QWidget

from core.common.notices import InputError
from core.pipeline.planning_config import ReportConfig
from desktop_app.pdf.logo import read_logo
from desktop_app.state.session import Session
from desktop_app.state.settings import read_setting
from desktop_app.widgets.controls.basics import ValueComboBox, create_button, create_line_edit, create_row


class ReportSettingsPanel(QWidget):
    failed = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.title_edit = create_line_edit("Report title", "Title")
        self.company_edit = create_line_edit("Company", "Company name")
        self.logo_button = create_button("Add a logo…", self._toggle_logo)
        self.paper_combo = ValueComboBox("Paper size", {"a4": "A4", "letter": "Letter"})
        self.detail_check = QCheckBox("Full detail")
        self.detail_check.setToolTip("List every series in the workbook, however large that makes it.")
        self.setLayout(
            create_row(
                self.title_edit, self.company_edit, self.logo_button, self.paper_combo, self.detail_check
            )
        )
        self.title_edit.editingFinished.connect(
            lambda: self._update_config(title=self.title_edit.text().strip() or ReportConfig.title)
        )
        self.company_edit.editingFinished.connect(
            lambda: self._update_config(company=self.company_edit.text().strip())
        )
        self.paper_combo.value_selected.connect(lambda paper: self._update_config(paper=paper))
        self.detail_check.clicked.connect(lambda is_checked: self._update_config(has_full_detail=is_checked))

    def show_config(self, config: ReportConfig) -> None:
        self.title_edit.setText(config.title)
        self.company_edit.setText(config.company)
        self.logo_button.setText("Remove the logo" if config.logo else "Add a logo…")
        self.paper_combo.set_value(config.paper)
        self.detail_check.setChecked(config.has_full_detail)

    def _update_config(self, **changes: Any) -> None:
        plan_config = self._session.plan_config
        finance = replace(plan_config.finance, report=replace(plan_config.finance.report, **changes))
        self._session.set_plan_config(replace(plan_config, finance=finance))

    def _toggle_logo(self) -> None:
        if self._session.plan_config.finance.report.logo:
            self._update_config(logo="")
            return
        file_name, _ = QFileDialog.getOpenFileName(
            self, "Choose a logo", read_setting("folder", ""), "Images (*.png *.jpg *.jpeg)"
        )
        try:
            if file_name:
                self._update_config(logo=read_logo(Path(file_name)))
        except InputError as error:
            self.failed.emit(str(error))
