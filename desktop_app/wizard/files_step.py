"""Step 1: the role of each file, and the parse options that resolve ambiguous text."""

from functools import partial

from PySide6.QtWidgets import QLayout

from core.ingestion.config import FileRole
from desktop_app.wizard.step import StepFormLayout, WizardStep

AUTO_DETECT_OPTION = {None: "Work it out"}
FILE_ROLE_LABELS = {role: role.label.capitalize() for role in FileRole}
# Maps a field name of ParseOptions to (label, {value: value label}).
PARSE_OPTION_CHOICES = {
    "date_order": ("Dates such as 01/02/03", {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}),
    "decimal": ("Decimal mark", {"point": "Point: 1,234.5", "comma": "Comma: 1.234,5"}),
    "encoding": (
        "Alphabet",
        {
            "utf-8": "Unicode (UTF-8)",
            "cp1252": "Western European",
            "cp1250": "Central European",
            "cp1251": "Cyrillic",
            "cp1253": "Greek",
            "cp1254": "Turkish",
            "cp1255": "Hebrew",
            "cp1256": "Arabic",
            "cp1257": "Baltic",
            "cp874": "Thai",
            "cp932": "Japanese",
            "gb18030": "Chinese",
            "cp949": "Korean",
            "mac_roman": "Old Macintosh",
        },
    ),
}


class FilesStep(WizardStep):
    title = "Files"
    prompt = "What is each file? One of them must hold the history of sales."

    def build_content(self) -> QLayout:
        preview = self.import_preview
        form = StepFormLayout()
        for table_name in preview.tables:
            form.add_combo_box(
                table_name,
                options=FILE_ROLE_LABELS,
                current_value=preview.import_config.files.get(table_name),
                on_selected=partial(self._set_file_role, table_name),
            )
        form.add_heading("If the preview looks wrong")
        for option_name, (label, options) in PARSE_OPTION_CHOICES.items():
            form.add_combo_box(
                label,
                options=AUTO_DETECT_OPTION | options,
                current_value=getattr(preview.config.parse_options, option_name),
                on_selected=partial(self._set_parse_option, option_name),
            )
        return form

    def _set_parse_option(self, option_name: str, value: str | None) -> None:
        self.parse_options_changed.emit({option_name: value})

    def _set_file_role(self, table_name: str, role: FileRole) -> None:
        self.file_focused.emit(table_name)
        import_config = self.import_preview.import_config
        role_changes: dict[str, FileRole | None] = {table_name: role}
        if self._is_history_replaced(table_name, role):
            # These options refer to the previous history table's columns, so they are reset.
            cleared_roles = dict.fromkeys(import_config.list_files_with_role(FileRole.HISTORY))
            self.emit_config_changes(
                files=cleared_roles | role_changes,
                date=None,
                value=None,
                by=None,
                products=None,
                filters=dict.fromkeys(import_config.filters),
                excluded=dict.fromkeys(import_config.excluded),
            )
        elif role is FileRole.TEMPLATE:
            ignored_templates = dict.fromkeys(import_config.list_files_with_role(role), FileRole.IGNORED)
            self.emit_config_changes(files=ignored_templates | role_changes)
        else:
            self.emit_config_changes(files=role_changes)

    def _is_history_replaced(self, table_name: str, role: FileRole) -> bool:
        """Return whether ``role`` demotes the history table, or promotes a table with different columns."""
        history_table = self.import_preview.history_table
        if not history_table:
            return False
        if role is FileRole.HISTORY:
            return not history_table.has_columns(self.import_preview.tables[table_name].columns)
        return history_table.name == table_name
