"""Remembers import options for the next files with the same columns: one JSON file for each set of signatures."""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cattrs

from core.common.atomic_write import write_files_atomically
from core.common.notices import InputError
from core.ingestion.config import ImportConfig
from core.ingestion.readers.source import ParseOptions
from core.ingestion.signatures import TableSignatures
from core.pipeline.config import ForecastConfig
from core.storage.codec import JsonObject, create_converter
from core.storage.migrations import migrate_import_profile
from core.storage.schema import IMPORT_PROFILE_FORMAT

# These apply to one export only.
_TRANSIENT_KEYS = ("start", "end", "first_date", "updates")
# Options that are keyed by file name are stored by the file's signature. Each entry is the key in the table's
# record, and the section and the key that the schema gives the option.
_PER_TABLE_KEYS = {
    "role": ("import_options", "file_roles"),
    "column_roles": ("import_options", "column_roles"),
    "join": ("import_options", "joins"),
    "delimiter": ("parse_options", "delimiters"),
    "header_row": ("parse_options", "header_rows"),
}
_INVALID_PROFILE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, cattrs.ForbiddenExtraKeysError)


def save_import_profile(directory: Path, signatures: TableSignatures, config: ForecastConfig) -> None:
    """Store the options that differ from the defaults, or delete the profile if there are none.

    If ``directory`` cannot be written, or holds a newer format, nothing is stored.
    """
    path, profile = _get_profile_path(directory, signatures), _encode_profile(signatures, config)
    with suppress(OSError, InputError):
        stored_format = _read_json(path).get("format")
        if isinstance(stored_format, int) and stored_format > IMPORT_PROFILE_FORMAT:
            return
        if profile == _encode_profile(signatures, ForecastConfig()):
            path.unlink(missing_ok=True)
        elif profile != _encode_profile(
            signatures, apply_import_profile(directory, signatures, ForecastConfig())
        ):
            text = json.dumps(profile, indent=1)
            write_files_atomically(
                {path: lambda temporary_path: temporary_path.write_text(text, encoding="utf-8")}, ()
            )


def apply_import_profile(
    directory: Path, signatures: TableSignatures, config: ForecastConfig
) -> ForecastConfig:
    """Return ``project`` with the stored options, or unchanged if there is no readable profile."""
    try:
        profile = migrate_import_profile(_read_json(_get_profile_path(directory, signatures)))
        if profile["format"] != IMPORT_PROFILE_FORMAT:
            return config
        tables = {name: profile["tables"].get(signature, {}) for name, signature in signatures.items()}
        for table_key, (section, key) in _PER_TABLE_KEYS.items():
            profile[section][key] = {
                name: table[table_key] for name, table in tables.items() if table_key in table
            }
        options = profile["import_options"]
        options["column_roles"] = [
            [name, column, role]
            for name, roles in options["column_roles"].items()
            for column, role in roles.items()
        ]
        converter = create_converter()
        return replace(
            config,
            parse_options=converter.structure(profile["parse_options"], ParseOptions),
            import_config=converter.structure(options, ImportConfig),
        )
    except _INVALID_PROFILE_ERRORS:
        return config


def _encode_profile(signatures: TableSignatures, config: ForecastConfig) -> JsonObject:
    converter = create_converter()
    sections = {
        "import_options": converter.unstructure(config.import_config),
        "parse_options": converter.unstructure(config.parse_options),
    }
    options = sections["import_options"]
    column_roles: dict[str, dict[str, str]] = defaultdict(dict)
    for name, column, role in options["column_roles"]:
        column_roles[name][column] = role
    options["column_roles"] = column_roles
    options["file_roles"] = _select_shared_roles(options["file_roles"], signatures)

    tables: dict[str, JsonObject] = defaultdict(dict)
    for table_key, (section, key) in _PER_TABLE_KEYS.items():
        values_by_name = sections[section].pop(key)
        for name in values_by_name.keys() & signatures:
            tables[signatures[name]][table_key] = values_by_name[name]

    defaults = converter.unstructure(ImportConfig()) | converter.unstructure(ParseOptions())
    changed_options = {
        section: {
            key: value
            for key, value in values.items()
            if key not in _TRANSIENT_KEYS and value != defaults[key]
        }
        for section, values in sections.items()
    }
    return {"format": IMPORT_PROFILE_FORMAT, **changed_options, "tables": tables}


def _select_shared_roles(file_roles: dict[str, str], signatures: TableSignatures) -> dict[str, str]:
    """Drop a role that files with the same columns do not share: ignoring one export must not ignore the next."""
    return {
        name: role
        for name, role in file_roles.items()
        if all(
            file_roles.get(other) == role for other in signatures if signatures[other] == signatures.get(name)
        )
    }


def _get_profile_path(directory: Path, signatures: TableSignatures) -> Path:
    digest = hashlib.sha256("\n".join(sorted(set(signatures.values()))).encode()).hexdigest()
    return directory / f"{digest[:24]}.json"


def _read_json(path: Path) -> JsonObject:
    with suppress(OSError, ValueError):
        if isinstance(data := json.loads(path.read_bytes()), dict):
            return data
    return {}
