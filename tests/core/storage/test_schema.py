import json
import zipfile
from dataclasses import fields
from pathlib import Path

import pytest

from core.common.parameters import get_parameters
from core.common.progress import Progress
from core.pipeline.registry import get_model_registry
from core.storage.migrations import migrate_project
from core.storage.project_file import open_project, save_project
from core.storage.schema import MODEL_FIELD_KEYS, STORED_KEYS

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format-1"


def read_document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("project.json"))


def collect_key_paths(data, prefix=""):
    if isinstance(data, list):
        return {path for item in data for path in collect_key_paths(item, prefix)}
    if isinstance(data, dict):
        return {path for key, item in data.items() for path in collect_key_paths(item, f"{prefix}/{key}")} | {
            prefix
        }
    return {prefix}


@pytest.mark.parametrize("record_class", STORED_KEYS, ids=lambda record_class: record_class.__name__)
def test_schema_gives_every_field_a_distinct_key(record_class):
    keys = STORED_KEYS[record_class]
    assert set(keys) == {field.name for field in fields(record_class) if field.init}
    assert len(set(keys.values())) == len(keys)


@pytest.mark.parametrize("model_class", get_model_registry().values())
def test_every_model_field_is_a_setting_or_has_a_key(model_class):
    setting_names = {parameter.name for parameter in get_parameters(model_class)}
    assert {field.name for field in fields(model_class)} - setting_names <= set(MODEL_FIELD_KEYS)


@pytest.mark.parametrize("name", ["complete.shelfcast", "all-settings.shelfcast"])
def test_saving_a_migrated_project_writes_every_migrated_key_and_leaves_the_original(name, tmp_path):
    original = FORMAT_1_DIRECTORY / name
    original_bytes = original.read_bytes()
    saved = save_project(open_project(original, Progress()), tmp_path / name, Progress())
    migrated_paths = collect_key_paths(migrate_project(read_document(original)))
    assert migrated_paths - collect_key_paths(read_document(saved)) == set()
    assert original.read_bytes() == original_bytes
