"""Persistent window settings, and the directories of the application's own files."""

from pathlib import Path
from typing import cast

from PySide6.QtCore import QSettings, QStandardPaths

MAX_RECENT_PROJECTS = 6
_storage_directory_override: Path | None = None


def set_storage_directory(directory: Path) -> None:
    """Redirect the settings, import profiles and autosaves to ``directory``, so that a test is isolated."""
    global _storage_directory_override
    _storage_directory_override = directory


def read_setting[Value](name: str, default: Value) -> Value:
    """Return the setting ``name`` converted to the type of ``default``, or ``default`` if it is not set."""
    return cast(Value, _open_settings().value(name, default, type(default)))


def write_setting(name: str, value: object) -> None:
    _open_settings().setValue(name, value)


def get_recent_projects() -> list[Path]:
    return [Path(line) for line in read_setting("recent", "").splitlines()]


def add_recent_project(path: Path) -> None:
    unique_paths = list(dict.fromkeys([path.absolute(), *get_recent_projects()]))
    write_setting("recent", "\n".join(map(str, unique_paths[:MAX_RECENT_PROJECTS])))


def get_import_profile_directory() -> Path:
    # Existing installations store their import profiles under this name.
    return _get_storage_directory(QStandardPaths.StandardLocation.AppConfigLocation) / "answers"


def get_data_directory() -> Path:
    return _get_storage_directory(QStandardPaths.StandardLocation.AppLocalDataLocation)


def _open_settings() -> QSettings:
    if _storage_directory_override:
        return QSettings(str(_storage_directory_override / "window.ini"), QSettings.Format.IniFormat)
    return QSettings("Shelfcast", "window")


def _get_storage_directory(location: QStandardPaths.StandardLocation) -> Path:
    return _storage_directory_override or Path(QStandardPaths.writableLocation(location))
