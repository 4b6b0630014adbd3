"""Converts values to and from the JSON data that schema.py defines.

Reading is directed by the fields' annotations, and never by the file, so a file cannot name a type or run code.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import cattrs
import numpy as np
import pandas as pd
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from numpy.typing import NDArray

from core.common.notices import SuggestedFix
from core.ingestion.config import ColumnRole, ImportConfig
from core.ingestion.readers.source import ParseOptions
from core.ingestion.reshaping.filters import digest_values
from core.models.base import FitSummary, FittedModel, Model
from core.pipeline.registry import get_model_registry
from core.storage.schema import MODEL_FIELD_KEYS, STORED_KEYS

type JsonObject = dict[str, Any]


def create_converter() -> cattrs.Converter:
    """Return a converter for every stored value except arrays and data frames."""
    converter = cattrs.Converter(
        forbid_extra_keys=True, detailed_validation=False, unstruct_collection_overrides={tuple: list}
    )
    converter.register_unstructure_hook_factory(STORED_KEYS.__contains__, _create_record_encoder)
    converter.register_structure_hook_factory(STORED_KEYS.__contains__, _create_record_decoder)
    _register_hooks(converter, np.datetime64, str, np.datetime64)
    # JSON has no tuple keys.
    _register_hooks(
        converter,
        dict[tuple[str, str], ColumnRole],
        lambda roles: [[file, column, role.value] for (file, column), role in roles.items()],
        lambda rows: {(file, column): ColumnRole(role) for file, column, role in rows},
    )
    _register_hooks(
        converter,
        FittedModel,
        lambda fit: converter.unstructure(FitSummary.build_from_fit(fit)),
        lambda data: converter.structure(data, FitSummary),
    )
    _register_model_hooks(converter)
    _register_suggested_fix_hooks(converter)
    return converter


def register_project_hooks(
    converter: cattrs.Converter, encode_path: Callable[[Path], Any], decode_path: Callable[[Any], Path]
) -> None:
    """A project may be shared, so it holds neither absolute paths nor the values that a filter excludes."""
    converter.register_unstructure_hook(Path, encode_path)
    converter.register_structure_hook(Path, lambda data, _: decode_path(data))
    encode_options = _create_record_encoder(ImportConfig, converter)

    def encode_without_names(options: ImportConfig) -> JsonObject:
        excluded = {name: tuple(digest_values(values)) for name, values in options.excluded.items()}
        return encode_options(replace(options, excluded=excluded))

    converter.register_unstructure_hook(ImportConfig, encode_without_names)


def register_array_hooks(
    converter: cattrs.Converter,
    write_array: Callable[[np.ndarray], JsonObject] | None = None,
    read_array: Callable[[JsonObject], np.ndarray] | None = None,
) -> None:
    """``write_array`` stores an array and returns the reference that ``read_array`` takes."""

    def is_array_type(annotation: Any) -> bool:
        return get_origin(annotation) in (NDArray, np.ndarray)

    if write_array:
        converter.register_unstructure_hook_func(is_array_type, write_array)
        converter.register_unstructure_hook(pd.DataFrame, lambda frame: _encode_frame(frame, write_array))
    if read_array:
        converter.register_structure_hook_func(is_array_type, lambda data, _: read_array(data))
        converter.register_structure_hook(pd.DataFrame, lambda data, _: _decode_frame(data, read_array))


def _register_hooks(
    converter: cattrs.Converter, annotation: Any, encode: Callable[[Any], Any], decode: Callable[[Any], Any]
) -> None:
    converter.register_unstructure_hook_func(lambda other: other == annotation, encode)
    converter.register_structure_hook_func(lambda other: other == annotation, lambda data, _: decode(data))


def _create_record_encoder(record_class: type, converter: cattrs.Converter) -> Callable[[Any], JsonObject]:
    keys = STORED_KEYS[record_class]
    overrides: dict[str, Any] = {name: override(rename=key, omit=key is None) for name, key in keys.items()}
    return make_dict_unstructure_fn(record_class, converter, **overrides)


def _create_record_decoder(record_class: type, converter: cattrs.Converter) -> Callable[..., Any]:
    keys = STORED_KEYS[record_class]
    overrides: dict[str, Any] = {name: override(rename=key, omit=key is None) for name, key in keys.items()}
    return make_dict_structure_fn(record_class, converter, **overrides)


def _register_model_hooks(converter: cattrs.Converter) -> None:
    """A model is stored under the names that ``--model`` and ``--set`` take."""
    names_by_key = {key: name for name, key in MODEL_FIELD_KEYS.items()}

    def encode_model(model: Model) -> JsonObject:
        settings = {
            MODEL_FIELD_KEYS.get(field.name, field.name): converter.unstructure(getattr(model, field.name))
            for field in fields(model)
        }
        return {"name": model.name, "settings": settings}

    def decode_model(data: JsonObject) -> Model:
        model_class = get_model_registry()[data["name"]]
        annotations = get_type_hints(model_class)
        settings = {names_by_key.get(key, key): value for key, value in data["settings"].items()}
        return model_class(
            **{name: converter.structure(value, annotations[name]) for name, value in settings.items()}
        )

    _register_hooks(converter, Model, encode_model, decode_model)


def _register_suggested_fix_hooks(converter: cattrs.Converter) -> None:
    """A fix names a field of the import options, so it is stored under that field's key, with that field's type."""
    options = {
        name: (STORED_KEYS[owner][name], annotation)
        for owner in (ImportConfig, ParseOptions)
        for name, annotation in get_type_hints(owner).items()
    }
    names_by_key = {key: name for name, (key, _) in options.items()}

    def encode_fix(fix: SuggestedFix) -> JsonObject:
        key, annotation = options[fix.option_name]
        return {
            "label": fix.label,
            "option": key,
            "value": converter.unstructure(fix.option_value, annotation),
        }

    def decode_fix(data: JsonObject) -> SuggestedFix:
        name = names_by_key[data["option"]]
        return SuggestedFix(data["label"], name, converter.structure(data["value"], options[name][1]))

    _register_hooks(converter, SuggestedFix, encode_fix, decode_fix)


def _encode_frame(frame: pd.DataFrame, write_array: Callable[[np.ndarray], JsonObject]) -> JsonObject:
    """A text column is stored as indices into its ``labels``, with -1 for a missing value."""
    columns = []
    for name, column in frame.items():
        if column.dtype.kind in "biuf":
            values, labels = column.to_numpy(), None
        else:
            codes, unique_values = pd.factorize(column)
            values, labels = codes.astype(np.int32), unique_values.tolist()
        columns.append({"name": str(name), "values": write_array(values), "labels": labels})
    return {"row_count": len(frame), "columns": columns}


def _decode_frame(data: JsonObject, read_array: Callable[[JsonObject], np.ndarray]) -> pd.DataFrame:
    columns = {}
    for column in data["columns"]:
        values = read_array(column["values"])
        if column["labels"] is not None:
            values = pd.array(column["labels"], "str").take(values, allow_fill=True)
        columns[column["name"]] = values
    return pd.DataFrame(columns, pd.RangeIndex(data["row_count"]))
