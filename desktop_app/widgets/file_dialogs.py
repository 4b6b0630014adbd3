"""The dialogs that ask for a file to read or to write. Each returns None if it is cancelled."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from core.ingestion.readers.file_access import SUPPORTED_SUFFIXES
from desktop_app.state.settings import read_setting, write_setting

TABLE_FILE_FILTER = f"Tables ({' '.join(f'*{suffix}' for suffix in SUPPORTED_SUFFIXES)});;All files (*)"


def ask_for_table_path(parent: QWidget, title: str) -> Path | None:
    path_text, _ = QFileDialog.getOpenFileName(parent, title, read_setting("folder", ""), TABLE_FILE_FILTER)
    return Path(path_text) if path_text else None


def ask_for_output_path(parent: QWidget, file_name: str) -> Path | None:
    suffix = Path(file_name).suffix
    name_filter = f"{suffix[1:].upper()} files (*{suffix})"
    default_path = _get_export_directory() / file_name
    path_text, _ = QFileDialog.getSaveFileName(parent, f"Save {file_name}", str(default_path), name_filter)
    if not path_text:
        return None
    write_setting("export", str(Path(path_text).parent))
    return Path(path_text)


def ask_for_output_directory(parent: QWidget, title: str) -> Path | None:
    path_text = QFileDialog.getExistingDirectory(parent, title, str(_get_export_directory()))
    return Path(path_text) if path_text else None


def _get_export_directory() -> Path:
    return Path(read_setting("export", "") or Path.home())
