"""Autosave files. Each window locks its own file, so an unlocked file was left by a crash."""

import uuid
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QLockFile

from desktop_app.state.settings import get_data_directory


class Autosave:
    """An autosave file and its lock. Without ``path``, the file gets a new unique name."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or _get_autosave_directory() / f"{uuid.uuid4().hex}.shelfcast"
        self._lock = QLockFile(str(self.path.with_suffix(".lock")))
        # A lock becomes stale only when its process exits, never because of its age.
        self._lock.setStaleLockTime(0)

    def claim_lock(self) -> bool:
        """Try to acquire the lock without blocking, and return whether this object holds it."""
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        return self._lock.isLocked() or self._lock.tryLock(0)

    def release_lock(self) -> None:
        self._lock.unlock()

    def discard_file(self) -> None:
        with suppress(OSError):
            self.path.unlink()
        self.release_lock()


def find_orphaned_autosaves() -> list[Path]:
    """Return the autosave files that no window has locked, most recently modified first."""
    orphaned_paths = []
    for path in _get_autosave_directory().glob("*.shelfcast"):
        autosave = Autosave(path)
        if autosave.claim_lock():
            autosave.release_lock()
            orphaned_paths.append(path)
    return sorted(orphaned_paths, key=lambda path: -path.stat().st_mtime)


def _get_autosave_directory() -> Path:
    return get_data_directory() / "autosaves"
