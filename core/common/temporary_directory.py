"""A temporary directory that reports a full disk as an ``InputError``."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core.common.notices import InputError


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a directory that is deleted on exit.

    Its disk can fill up while the output directory has space, so the error names the temporary location.
    """
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            yield Path(directory)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise InputError(
            "the temporary folder is full. Free some space there.", tempfile.gettempdir()
        ) from error
