"""Atomic file output: write to a temporary file, sync it, and rename it over the target."""

import glob
import os
import shutil
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from core.common.notices import InputError

type FileWriter = Callable[[Path], object]


def write_files_atomically(writers: dict[Path, FileWriter], inputs: Iterable[Path]) -> list[Path]:
    """Write each path in ``writers`` with its writer, and return the paths.

    No existing file is replaced until every new file is complete. Raises ``InputError`` if a path is one of
    ``inputs`` or cannot be written.
    """
    _reject_input_paths(writers, inputs)
    # A symbolic link is kept, and its target is replaced.
    targets = {path: Path(os.path.realpath(path)) for path in writers}
    temporary_paths = {path: _build_temporary_path(target) for path, target in targets.items()}
    try:
        for path, writer in writers.items():
            _prepare_target(targets[path])
            _copy_permissions(targets[path], temporary_paths[path])
            writer(temporary_paths[path])
            _sync_file(temporary_paths[path])
        for path, temporary_path in temporary_paths.items():
            temporary_path.replace(targets[path])
    except OSError as error:
        raise _build_write_error(path, error) from error
    finally:
        for temporary_path in temporary_paths.values():
            with suppress(OSError):
                temporary_path.unlink()
    return list(writers)


def validate_output_paths(paths: Collection[Path], inputs: Iterable[Path]) -> None:
    """Raise ``InputError`` if one of ``paths`` is in ``inputs`` or cannot be written. Leaves no file or directory."""
    _reject_input_paths(paths, inputs)
    try:
        for path in dict.fromkeys(output_path.parent for output_path in paths):
            _check_directory_writable(path)
        for path in paths:
            _check_existing_file_writable(path)
    except OSError as error:
        raise _build_write_error(path, error) from error


def _build_write_error(path: Path, error: OSError) -> InputError:
    remedy = "Close it in other programs, free some space, or save somewhere else."
    return InputError(f"it cannot be written: {error.strerror or error}. {remedy}", str(path))


def _check_directory_writable(directory: Path) -> None:
    """Raise ``OSError`` unless ``directory`` can be created and written to.

    The missing directories are created under a temporary name, because a concurrent run may need the real ones.
    """
    directory = directory.absolute()
    ancestor = next(filter(os.path.lexists, (directory, *directory.parents)), directory)
    missing_names = [name for name in directory.relative_to(ancestor).parts if name != os.pardir]
    temporary_directory = _build_temporary_path(ancestor / "probe")
    try:
        temporary_directory.mkdir(exist_ok=True)
        probe_directory = temporary_directory.joinpath(*missing_names)
        probe_directory.mkdir(parents=True, exist_ok=True)
        # A full disk can still accept an empty file.
        (probe_directory / "probe").write_bytes(b"0")
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _check_existing_file_writable(path: Path) -> None:
    """Raise ``OSError`` if ``path`` is a directory, is read-only, or is locked by another program."""
    if path.exists():
        path.open("ab").close()


def _reject_input_paths(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    existing_inputs = [input_path for input_path in input_paths if input_path.exists()]
    for path in output_paths:
        if path.exists() and any(path.samefile(input_path) for input_path in existing_inputs):
            raise InputError("this is one of the files being read. Save somewhere else.", str(path))


def _build_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{threading.get_ident()}.{os.getpid()}.part")


def _prepare_target(path: Path) -> None:
    """Create the parent directory of ``path``, check that ``path`` is writable, and remove stale files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Otherwise, the failure would occur between two renames.
    _check_existing_file_writable(path)
    _remove_stale_temporary_files(path)


def _copy_permissions(target: Path, temporary_path: Path) -> None:
    """Create ``temporary_path`` with the owner and mode of ``target``, before it holds anything private."""
    if not target.exists():
        return
    temporary_path.touch(mode=0o600)
    status = target.stat()
    if hasattr(os, "chown"):
        # Only a privileged user may give a file away, but any member of a group may keep the group.
        for user_id in (-1, status.st_uid):
            with suppress(OSError):
                os.chown(temporary_path, user_id, status.st_gid)
    # Some network drives have no modes.
    with suppress(OSError):
        shutil.copymode(target, temporary_path)


def _sync_file(path: Path) -> None:
    """Flush ``path`` to disk. Otherwise, a power failure soon after the rename could leave an empty file."""
    with path.open("ab") as file:
        os.fsync(file.fileno())


def _remove_stale_temporary_files(path: Path) -> None:
    """Remove the temporary files of processes that were killed while writing ``path``."""
    for temporary_path in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
        pid = temporary_path.name.split(".")[-2]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            with suppress(OSError):
                temporary_path.unlink()
