"""A ``.shelfcast`` file: a zip of one JSON document and its arrays. docs/projects.md describes the format."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cattrs
import numpy as np
import pyarrow as pa

from core.common.atomic_write import FileWriter, write_files_atomically
from core.common.memory import format_bytes, get_available_memory
from core.common.notices import InputError
from core.common.progress import Progress
from core.evaluation.backtest import ModelResult
from core.evaluation.windows import Window
from core.ingestion.dataset import Dataset
from core.ingestion.readers.archives import MAX_UNPACKED_BYTES, check_unpacked_size
from core.ingestion.redaction import redact_dataset
from core.pipeline.config import PROJECT_SUFFIX, ForecastConfig
from core.pipeline.pinned_forecasts import PinnedForecast
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.pipeline.runner import build_forecast_result, create_forecast_cache
from core.planning.plan import build_plan
from core.storage.codec import JsonObject, create_converter, register_array_hooks, register_project_hooks
from core.storage.migrations import migrate_project
from core.storage.schema import PROJECT_FORMAT
from core.storage.source_locations import decode_location, encode_location

DOCUMENT_NAME = "project.json"
_DAMAGED_FILE_ERRORS = (
    zipfile.BadZipFile, zlib.error, pa.ArrowException, EOFError, OSError, RuntimeError,
    ValueError, LookupError, TypeError, AttributeError, AssertionError, ArithmeticError,
    cattrs.ForbiddenExtraKeysError,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class ProjectState:
    """Everything that a project file holds. ``result`` may come from an earlier ``config``."""

    config: ForecastConfig
    plan_config: PlanConfig
    dataset: Dataset
    result: ForecastResult | None = None


def is_project_file(path: Path) -> bool:
    return path.suffix.lower() == PROJECT_SUFFIX


def save_project(state: ProjectState, path: Path, progress: Progress) -> Path:
    writers: dict[Path, FileWriter] = {path: partial(write_project, state, progress)}
    (saved_path,) = write_files_atomically(writers, state.dataset.source_paths)
    return saved_path


def write_project(state: ProjectState, progress: Progress, path: Path) -> None:
    progress = progress.create_subtask(0, 1, "Saving the project")
    with zipfile.ZipFile(path, "w") as archive:

        def write_array(array: np.ndarray) -> JsonObject:
            progress.check_cancelled()
            member = f"arrays/{len(archive.filelist)}.zst"
            array_bytes = np.ascontiguousarray(array).ravel().view(np.uint8)
            archive.writestr(member, memoryview(pa.compress(pa.py_buffer(array_bytes), "zstd")))
            return {"member": member, "dtype": array.dtype.str, "shape": array.shape}

        converter = _create_project_converter(path)
        register_array_hooks(converter, write_array=write_array)
        document = {
            "format": PROJECT_FORMAT,
            "forecast_config": converter.unstructure(state.config),
            "plan_config": converter.unstructure(state.plan_config),
            "dataset": converter.unstructure(redact_dataset(state.dataset)),
            "result": state.result and _encode_result(state.result, converter),
        }
        # A count or a flag may be a NumPy scalar.
        text = json.dumps(document, default=np.generic.item)
        archive.writestr(DOCUMENT_NAME, text, zipfile.ZIP_DEFLATED, 1)


def open_project(path: Path, progress: Progress) -> ProjectState:
    """Read a project of any released format. An earlier format is migrated in memory, and the file is unchanged."""
    with _open_archive(path, progress.create_subtask(0, 1, "Opening the project")) as (document, converter):
        config = converter.structure(document["forecast_config"], ForecastConfig)
        plan_config = converter.structure(document["plan_config"], PlanConfig)
        dataset = converter.structure(document["dataset"], Dataset)
        if not document["result"]:
            return ProjectState(config, plan_config, dataset)
        result = _decode_result(document["result"], dataset, converter).select_model(config.selected_model)
        # Applying the plan here makes a damaged forecast or decision fail as a damaged file, and not later.
        plan = build_plan(result, plan_config)
        if plan.values.shape != (plan.panel.series_count, plan.panel.horizon):
            raise ValueError(f"The forecast has shape={plan.values.shape}, which is not the panel's")
        return ProjectState(config, plan_config, dataset, result)


def read_plan_config(path: Path) -> PlanConfig:
    with _open_archive(path, Progress()) as (document, converter):
        return converter.structure(document["plan_config"], PlanConfig)


def read_dataset(path: Path) -> Dataset:
    with _open_archive(path, Progress()) as (document, converter):
        return converter.structure(document["dataset"], Dataset)


def _create_project_converter(path: Path) -> cattrs.Converter:
    converter = create_converter()
    directory = path.resolve().parent
    register_project_hooks(
        converter,
        encode_path=lambda source_path: encode_location(source_path, directory),
        decode_path=lambda data: decode_location(data, directory),
    )
    return converter


def _encode_result(result: ForecastResult, converter: cattrs.Converter) -> JsonObject:
    return {
        "forecast_config": converter.unstructure(result.config),
        "windows": converter.unstructure(result.backtest.windows),
        "model_results": converter.unstructure(result.backtest.model_results),
        "pinned": converter.unstructure(result.pinned_forecasts),
        "baseline": converter.unstructure(result.backtest.baseline),
    }


def _decode_result(data: JsonObject, dataset: Dataset, converter: cattrs.Converter) -> ForecastResult:
    config = converter.structure(data["forecast_config"], ForecastConfig)
    result = build_forecast_result(
        config,
        dataset,
        create_forecast_cache(config, dataset),
        windows=converter.structure(data["windows"], tuple[Window, ...]),
        model_results=converter.structure(data["model_results"], tuple[ModelResult, ...]),
        baseline=converter.structure(data["baseline"], ModelResult),
    )
    return replace(
        result, pinned_forecasts=converter.structure(data.get("pinned", ()), tuple[PinnedForecast, ...])
    )


@contextmanager
def _open_archive(path: Path, progress: Progress) -> Iterator[tuple[JsonObject, cattrs.Converter]]:
    """Yield the migrated document and a converter that reads its arrays. Any damage raises an InputError."""
    unpacked_bytes = 0
    max_bytes = max(MAX_UNPACKED_BYTES, get_available_memory())

    def check_size(byte_count: int) -> None:
        if byte_count > max_bytes:
            cause = f"its unpacked size exceeds the limit of {format_bytes(max_bytes)} that the available memory sets."
            raise InputError(cause, path.name)

    def read_array(reference: JsonObject) -> np.ndarray:
        nonlocal unpacked_bytes
        progress.check_cancelled()
        dtype, shape = np.dtype(str(reference["dtype"])), reference["shape"]
        if dtype.kind not in "biufM" or min(shape, default=0) < 0:
            raise ValueError(f"Invalid array: {dtype=}, {shape=}")
        byte_count = dtype.itemsize * math.prod(map(int, shape))
        unpacked_bytes += byte_count
        check_size(unpacked_bytes)
        array_bytes = (
            pa.decompress(archive.read(reference["member"]), byte_count, "zstd") if byte_count else b""
        )
        return np.frombuffer(array_bytes, dtype).reshape(shape)

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
            check_unpacked_size(path.name, archive.getinfo(DOCUMENT_NAME).file_size)
            document = json.loads(archive.read(DOCUMENT_NAME))
            if document["format"] > PROJECT_FORMAT:
                raise InputError(
                    "it was saved by a newer version of Shelfcast. Update Shelfcast to open it.", path.name
                )
            converter = _create_project_converter(path)
            register_array_hooks(converter, read_array=read_array)
            yield migrate_project(document), converter
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"it cannot be opened: {error.strerror}.", str(path)) from error
    except _DAMAGED_FILE_ERRORS as error:
        cause = "it is damaged, or is not a Shelfcast project. It has been left as it is; open a backup copy."
        raise InputError(cause, path.name) from error
