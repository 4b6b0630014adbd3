"""Decompresses gzip and zip archives in memory, with limits on their size and nesting depth."""

import gzip
import io
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from core.common.notices import InputError

type StreamOpener = Callable[[], AbstractContextManager[BinaryIO]]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
ARCHIVE_SUFFIXES = (".gz", ".zip")
MAX_UNPACKED_BYTES = 2_000_000_000
# Downloads often contain zipped files inside a zip archive, but are not nested more deeply.
MAX_NESTING_DEPTH = 2
_CHUNK_BYTES = 16 << 20
# No gzip stream reaches this ratio of unpacked size to compressed size.
_MAX_GZIP_RATIO = 1100
_GZIP_MAGIC_BYTES = b"\x1f\x8b"
_ZIP_ENCRYPTED_FLAG = 1
_CORRUPTION_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, ValueError)


def check_unpacked_size(name: str, size_bytes: int) -> None:
    """Raise ``InputError`` for the file ``name`` if ``size_bytes`` exceeds ``MAX_UNPACKED_BYTES``."""
    if size_bytes > MAX_UNPACKED_BYTES:
        raise InputError(f"its unpacked size exceeds the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB.", name)


def unpack_archive(
    name: str,
    data: bytes,
    member_filter: Callable[[str], bool],
    check_cancelled: Callable[[], None],
    max_text_bytes: int,
) -> Iterator[tuple[str, bytes | StreamOpener]]:
    """Yield the path and content of each file in the archive ``data``.

    A zip member is skipped unless ``member_filter`` accepts its base name. If ``name`` has no archive suffix, the
    only item is ``(name, data)``. ``check_cancelled`` is called after each decompressed chunk. A text file of over
    ``max_text_bytes`` is not unpacked, and its content is a function that opens it.
    """
    unpacker = _ArchiveUnpacker(name, member_filter, check_cancelled, max_text_bytes)
    with _report_corruption(name):
        yield from unpacker.iter_files(name, data, depth=1)


@contextmanager
def _report_corruption(name: str) -> Iterator[None]:
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        raise InputError(
            "the archive is damaged or incomplete. Download or create it again.", name
        ) from error


@dataclass
class _ArchiveUnpacker:
    """Unpacks nested archives, and applies the size limit to the sum of their contents."""

    archive_name: str
    member_filter: Callable[[str], bool]
    check_cancelled: Callable[[], None]
    max_text_bytes: int
    unpacked_bytes: int = 0

    def iter_files(self, path: str, content: bytes, depth: int) -> Iterator[tuple[str, bytes | StreamOpener]]:
        if not path.lower().endswith(ARCHIVE_SUFFIXES):
            yield path, content
        elif depth > MAX_NESTING_DEPTH:
            raise InputError(
                f"it contains archives nested more than {MAX_NESTING_DEPTH} levels deep. Unpack it first.",
                self.archive_name,
            )
        elif path.lower().endswith(".gz"):
            yield from self._iter_gzip_files(path, content, depth)
        else:
            yield from self._iter_zip_files(content, depth)

    def _iter_gzip_files(
        self, path: str, content: bytes, depth: int
    ) -> Iterator[tuple[str, bytes | StreamOpener]]:
        # The last four bytes hold the unpacked size, unless the file is truncated.
        declared_bytes = int.from_bytes(content[-4:], "little")
        is_plausible = declared_bytes < _MAX_GZIP_RATIO * len(content) and content.startswith(
            _GZIP_MAGIC_BYTES
        )
        yield from self._iter_member_files(
            path[: -len(".gz")],
            lambda: gzip.GzipFile(fileobj=io.BytesIO(content)),
            declared_bytes if is_plausible else 0,
            depth,
        )

    def _iter_zip_files(self, content: bytes, depth: int) -> Iterator[tuple[str, bytes | StreamOpener]]:
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and self.member_filter(PurePosixPath(member.filename).name)
        ]
        held_sizes = (
            member.file_size for member in members if not self._is_streamed(member.filename, member.file_size)
        )
        check_unpacked_size(self.archive_name, self.unpacked_bytes + sum(held_sizes))
        for member in sorted(members, key=lambda member: member.filename):
            if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise InputError("it is protected by a password. Unpack it first.", self.archive_name)
            yield from self._iter_member_files(
                _decode_member_name(member.filename), partial(archive.open, member), member.file_size, depth
            )

    def _is_streamed(self, path: str, size_bytes: int) -> bool:
        return size_bytes > self.max_text_bytes and path.lower().endswith(TEXT_SUFFIXES)

    def _iter_member_files(
        self, path: str, open_member: Callable[[], Any], declared_bytes: int, depth: int
    ) -> Iterator[tuple[str, bytes | StreamOpener]]:
        """The size limit is checked against ``declared_bytes``, and again after each chunk."""

        @contextmanager
        def open_stream() -> Iterator[BinaryIO]:
            with _report_corruption(self.archive_name), open_member() as stream:
                yield stream

        buffer = io.BytesIO()
        with open_stream() as stream:
            while not self._is_streamed(path, size_bytes := max(declared_bytes, buffer.tell())):
                check_unpacked_size(self.archive_name, self.unpacked_bytes + size_bytes)
                self.check_cancelled()
                if not buffer.write(stream.read(_CHUNK_BYTES)):
                    self.unpacked_bytes += buffer.tell()
                    yield from self.iter_files(path, buffer.getvalue(), depth + 1)
                    return
        buffer.close()
        yield path, open_stream


def _decode_member_name(name: str) -> str:
    """macOS writes decomposed UTF-8 names without the flag that says so, and ``zipfile`` then assumes cp437."""
    with suppress(UnicodeError):
        name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name)
