"""Refers to source files from a project without their absolute paths, which would reveal the author's folders.

A nearby file is stored by its relative path. Every path is also kept on this computer, under its digest.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from platformdirs import user_data_path

from core.storage.codec import JsonObject

# A relative path names at most the file and the directory that holds it.
MAX_NAMED_PARTS = 2


def encode_location(path: Path, project_directory: Path) -> JsonObject:
    path = path.absolute()
    digest = hashlib.sha256(os.fsencode(path)).hexdigest()
    with suppress(OSError):
        record_path = _get_record_path(digest)
        record_path.parent.mkdir(parents=True, exist_ok=True)
        if not record_path.exists():
            record_path.write_bytes(os.fsencode(path))
    return {"name": path.name, "relative": _find_relative_path(path, project_directory), "digest": digest}


def decode_location(data: JsonObject | str, project_directory: Path) -> Path:
    """Return the first of the candidates that exists. Format 1 stored the path itself."""
    if isinstance(data, str):
        return Path(data)
    candidates = []
    if data["relative"] and not PurePosixPath(data["relative"]).is_absolute():
        candidates.append(Path(os.path.normpath(project_directory / data["relative"])))
    if re.fullmatch(r"[0-9a-f]{64}", data["digest"]):
        with suppress(OSError):
            recorded_path = Path(os.fsdecode(_get_record_path(data["digest"]).read_bytes()))
            # The recorded spelling is kept if it is the same file, as it may be through a symbolic link.
            is_same = bool(candidates) and candidates[0].resolve() == recorded_path.resolve()
            candidates.insert(0 if is_same else len(candidates), recorded_path)
    candidates.append(project_directory / Path(data["name"]).name)
    return next(filter(os.path.exists, candidates), candidates[0])


def _find_relative_path(path: Path, project_directory: Path) -> str | None:
    path = path.resolve()
    ancestor = next(
        (parent for parent in (path, *path.parents) if project_directory.is_relative_to(parent)), None
    )
    if ancestor is None or ancestor in Path.home().parents or ancestor == ancestor.parent:
        return None
    if len(path.relative_to(ancestor).parts) > MAX_NAMED_PARTS:
        return None
    return path.relative_to(project_directory, walk_up=True).as_posix()


def _get_record_path(digest: str) -> Path:
    return user_data_path("Shelfcast", appauthor=False) / "sources" / digest
