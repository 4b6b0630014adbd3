"""Finds the input files and reads their bytes. Input files are never modified."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from core.common.formatting import format_localized
from core.common.memory import format_bytes, get_available_memory
from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.readers.archives import ARCHIVE_SUFFIXES, TEXT_SUFFIXES, StreamOpener, unpack_archive
from core.ingestion.readers.workbook import WORKBOOK_SUFFIXES

SUPPORTED_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", *ARCHIVE_SUFFIXES)
MAX_FILE_BYTES = 2_000_000_000
# Reading and parsing a file takes up to this multiple of its size in memory.
MEMORY_EXPANSION_FACTOR = 6
MIN_TEXT_LIMIT_BYTES = 50_000_000
MAX_FILES = 1000


@dataclass(frozen=True)
class FileContent:
    """An input file or archive member. ``path`` is the file on disk that contains it."""

    name: str
    # A function that opens a text file that is too large for memory, or the path of a large or partitioned
    # Parquet table.
    data: bytes | StreamOpener | Path
    path: Path
    progress: Progress


def _is_data_file(name: str) -> bool:
    return name.lower().endswith(SUPPORTED_SUFFIXES) and not name.startswith((".", "~$"))


def _is_parquet_directory(path: Path) -> bool:
    """Return whether ``path`` holds one table: it is named like a Parquet file, or has partitions such as year=2024."""
    return path.is_dir() and (path.suffix.lower() == ".parquet" or any(path.glob("*=*/**/*.parquet")))


def _is_archive(file: Path) -> bool:
    return file.name.lower().endswith(ARCHIVE_SUFFIXES)


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Return ``paths`` without duplicates, with each directory replaced by the data files directly in it."""
    files: list[Path] = []
    for path in paths:
        try:
            if path.is_dir() and not _is_parquet_directory(path):
                entries = sorted(path.iterdir())
                files += [
                    entry
                    for entry in entries
                    if (_is_parquet_directory(entry) if entry.is_dir() else _is_data_file(entry.name))
                ]
            else:
                files.append(path)
        except OSError as error:
            raise InputError(f"the directory cannot be opened: {error.strerror}.", str(path)) from error
    if not files:
        raise InputError("there are no CSV, Excel or Parquet files in this directory.", str(paths[0]))
    _check_file_count(len(files), str(paths[0]))
    return list(dict.fromkeys(files))


def _check_file_count(file_count: int, name: str) -> None:
    if file_count > MAX_FILES:
        raise InputError(f"the number of files exceeds the limit of {format_localized(MAX_FILES)}.", name)


def iter_file_contents(files: list[Path], progress: Progress) -> Iterator[FileContent]:
    """Yield each of ``files``, or each member if it is an archive, under a unique name.

    Archives are read last. A member is skipped if a file with the same name and content was already yielded.
    """
    name_counts = Counter(file.name for file in files)
    hashes_by_name: dict[str, int] = {}
    sorted_files = sorted(files, key=_is_archive)
    has_archives = any(map(_is_archive, files))
    subtasks = progress.iter_subtasks([1 + get_file_size(file) / 1e6 for file in sorted_files])
    for file, subtask in zip(sorted_files, subtasks, strict=True):
        file_name = file.name if name_counts[file.name] == 1 else f"{file.parent.name}/{file.name}"
        file_progress = subtask.create_subtask(0, 1, f"Reading {file_name}")
        is_large = get_file_size(file) > compute_max_text_bytes()
        if file.is_dir() or (is_large and file.suffix.lower() == ".parquet"):
            yield FileContent(file_name, file, file, file_progress)
            continue
        if is_large and file.suffix.lower() in TEXT_SUFFIXES:
            yield FileContent(file_name, partial(open_input_file, file), file, file_progress)
            continue
        for member_path, data in unpack_archive(
            file_name,
            _read_bytes(file),
            member_filter=_is_data_file,
            check_cancelled=progress.check_cancelled,
            max_text_bytes=compute_max_text_bytes(),
        ):
            is_member = member_path != file_name
            short_name = PurePosixPath(member_path).name if is_member else file_name
            if is_member and hashes_by_name.get(short_name) == hash(data):
                continue
            candidates = (
                (short_name, member_path, f"{file_name}/{member_path}") if is_member else (file_name,)
            )
            numbered_names = (f"{number}/{short_name}" for number in count(2))
            name = next(name for name in chain(candidates, numbered_names) if name not in hashes_by_name)
            # Hashing a large file is slow, and hashes are compared only with those of archive members.
            hashes_by_name[name] = hash(data) if has_archives else 0
            _check_file_count(len(hashes_by_name), file_name)
            yield FileContent(name=name, data=data, path=file, progress=file_progress)


def compute_max_text_bytes() -> int:
    """Return the maximum size of text to hold in memory. A larger text file is streamed."""
    memory_limit_bytes = get_available_memory() // MEMORY_EXPANSION_FACTOR
    return min(MAX_FILE_BYTES, max(memory_limit_bytes, MIN_TEXT_LIMIT_BYTES))


def get_file_size(file: Path) -> int:
    """Return the size of ``file`` in bytes, or 0 if ``stat`` fails. Opening the file then reports the cause."""
    try:
        return file.stat().st_size
    except OSError:
        return 0


def _read_bytes(file: Path) -> bytes:
    size_bytes = get_file_size(file)
    if size_bytes > MAX_FILE_BYTES:
        cause = f"its size is {format_bytes(size_bytes)}, and the limit is {MAX_FILE_BYTES / 1e9:g} GB."
        raise InputError(cause, file.name)
    with open_input_file(file) as stream:
        data = stream.read()
        if not data and file.suffix.lower() != ".txt":
            raise InputError("the file is empty.", file.name)
    return data


@contextmanager
def open_input_file(file: Path) -> Iterator[BinaryIO]:
    """Open ``file`` for binary reading. Raise ``InputError`` on an ``OSError``, or if it changes while open."""
    try:
        with file.open("rb") as stream:
            initial_stat = os.fstat(stream.fileno())
            yield stream
            final_stat = os.fstat(stream.fileno())
        has_changed = (
            initial_stat.st_size != final_stat.st_size or initial_stat.st_mtime_ns != final_stat.st_mtime_ns
        )
        if stat.S_ISREG(initial_stat.st_mode) and has_changed:
            cause = "it changed while it was being read. Open it again once it is complete."
            raise InputError(cause, file.name)
    except FileNotFoundError as error:
        raise InputError("there is no such file or directory.", str(file)) from error
    except PermissionError as error:
        cause = "it is locked, or you do not have read permission. Close it in other programs and try again."
        raise InputError(cause, file.name) from error
    except OSError as error:
        raise InputError(f"it cannot be opened: {error.strerror}.", file.name) from error
