"""Converts the published weights of Chronos-2 to a model file, and finds and loads that file."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from core.common.atomic_write import write_files_atomically
from core.common.notices import InputError
from core.common.progress import Progress
from core.models.pretrained.graph import build_graph
from core.models.pretrained.inference import create_session
from resources import get_resource_path

WEIGHTS_FILE_NAME = "model.safetensors"
WEIGHTS_SHA256 = "ddcda3c7508bf2528087723e98a20707cc04b7f370ae275a9fd88078ddba4f42"
WEIGHTS_BYTES = 477_930_472
# The file holds the quantised graph and then its SHA-256 digest. The number changes whenever the graph does.
MODEL_FILE_NAME = "chronos-2.1.model"
DIGEST_BYTES = 32
DIRECTORY_VARIABLE = "SHELFCAST_MODEL_DIRECTORY"
INSTALLATION_HINT = "Install it on the Models page, or with the download-model command."


def get_installation_path() -> Path:
    directory = os.environ.get(DIRECTORY_VARIABLE) or user_data_path("Shelfcast", appauthor=False) / "models"
    return Path(directory) / MODEL_FILE_NAME


def find_model_file() -> Path | None:
    """The user's file precedes the frozen application's own, so that a damaged one can be replaced."""
    paths = (get_installation_path(), get_resource_path("models") / MODEL_FILE_NAME)
    return next(filter(os.path.isfile, paths), None)


def install_model(weights_path: Path, progress: Progress) -> Path:
    """Verify and convert ``weights_path``. An existing model file is replaced only by a complete one."""
    from safetensors.numpy import load

    try:
        # The size is checked first, so that a wrong file of any size is refused at once.
        weights = weights_path.read_bytes() if weights_path.stat().st_size == WEIGHTS_BYTES else b""
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}.", str(weights_path)) from error
    if hashlib.sha256(weights).hexdigest() != WEIGHTS_SHA256:
        raise InputError(
            "it is incomplete, damaged or not the weights of amazon/chronos-2, since its SHA-256 checksum "
            "differs. Nothing was installed.",
            weights_path.name,
        )
    graph = build_graph(load(weights), is_quantised=True, progress=progress)
    contents = graph + hashlib.sha256(graph).digest()
    (path,) = write_files_atomically({get_installation_path(): lambda path: path.write_bytes(contents)}, [])
    return path


def install_from_directory(directory: Path, progress: Progress) -> Path:
    """``directory`` is a copy of the model's repository. The weights file itself is accepted too."""
    weights_path = directory if directory.is_file() else directory / WEIGHTS_FILE_NAME
    return install_model(weights_path, progress.create_subtask(0, 1, "Converting Chronos-2"))


def find_intact_model_file() -> Path | None:
    try:
        read_graph()
    except InputError, OSError:
        return None
    return find_model_file()


def read_graph() -> bytes:
    """Raise InputError if the model file is missing or damaged."""
    path = find_model_file()
    if path is None:
        raise InputError(f"The pretrained model is not installed. {INSTALLATION_HINT}")
    with path.open("rb") as file:
        graph = file.read(max(0, path.stat().st_size - DIGEST_BYTES))
        if hashlib.sha256(graph).digest() != file.read():
            raise InputError(f"it is damaged, and was not used. {INSTALLATION_HINT}", path.name)
    return graph


def load_session() -> Any:
    path = find_model_file()
    return _load_cached_session(path, path.stat().st_mtime_ns if path else 0)


def release_session() -> None:
    """Free the loaded model, which takes about 450 MB."""
    _load_cached_session.cache_clear()


@lru_cache(maxsize=1)
def _load_cached_session(path: Path | None, modified_ns: int) -> Any:
    """The arguments are only the cache key."""
    return create_session(read_graph())
