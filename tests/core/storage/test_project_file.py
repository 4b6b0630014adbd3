import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.ensembles.auto import Auto
from core.models.regression.linear import Linear
from core.pipeline.config import ModelSpec, build_model_specs
from core.pipeline.planning_config import Override
from core.pipeline.registry import get_model_registry
from core.pipeline.runner import refit_selected_model
from core.reporting.dataset_description import summarize_dataset
from core.reporting.summaries import describe_model
from core.reporting.tables import get_table_builders
from core.storage import project_file
from core.storage.codec import create_converter
from core.storage.project_file import open_project, save_project
from resources import SAMPLE_DIRECTORY
from tests.helpers import (
    apply_overrides,
    build_baseline_plan,
    build_plan_from_directory,
    build_project_state,
    build_stored_plan,
    generate_shop_sales,
    get_values_by_name,
    write_csv_files,
)

KILL_DURING_SAVE_SCRIPT = """
import os, sys, zipfile
from pathlib import Path
from core.common.progress import Progress
from core.storage.project_file import open_project, save_project
path, write = Path(sys.argv[1]), zipfile.ZipFile.writestr
def write_and_kill_process(archive, *arguments):
    write(archive, *arguments)
    archive.fp.flush()
    if len(archive.filelist) == 5:
        os.kill(os.getpid(), 9)
zipfile.ZipFile.writestr = write_and_kill_process
save_project(open_project(path, Progress()), path, Progress())
"""


@pytest.fixture
def project_path(tmp_path):
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=generate_shop_sales()), horizon=3)
    plan = apply_overrides(plan, Override((), "2024-01-01", "2024-02-01", "set", 2408))
    return save_project(build_project_state(plan), tmp_path / "plan.shelfcast", Progress())


def rewrite_document(path, transform_text):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["project.json"] = transform_text(members["project.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.slow
def test_reopened_project_has_the_same_tables_and_refits_to_the_same_forecast(tmp_path):
    plan = build_plan_from_directory(SAMPLE_DIRECTORY, Linear(), window_count=2)
    state = open_project(
        save_project(build_project_state(plan), tmp_path / "a.shelfcast", Progress()), Progress()
    )
    reopened = build_stored_plan(state)
    for build_table in get_table_builders(plan).values():
        pd.testing.assert_frame_equal(build_table(reopened), build_table(plan))
    assert state.config == plan.result.config
    assert summarize_dataset(state.dataset) == summarize_dataset(plan.result.dataset)
    refitted = refit_selected_model(state.result, Progress())
    np.testing.assert_allclose(
        refitted.forecast.predict_with_covariates(refitted.history, Progress()), plan.values, 1e-4
    )


def test_project_opens_without_its_source_files(project_path):
    (project_path.parent / "sales.csv").unlink()
    assert get_values_by_name(build_stored_plan(open_project(project_path, Progress())))["North · Tea"] == [
        202,
        102,
        103,
    ]


def test_every_model_round_trips_through_json():
    model_specs = build_model_specs(*(model_class() for model_class in get_model_registry().values()))
    converter = create_converter()
    stored = json.loads(json.dumps(converter.unstructure(model_specs)))
    assert converter.structure(stored, tuple[ModelSpec, ...]) == model_specs


@pytest.mark.slow
def test_process_killed_while_saving_leaves_the_old_project(project_path):
    original = project_path.read_bytes()
    assert subprocess.run([sys.executable, "-c", KILL_DURING_SAVE_SCRIPT, project_path]).returncode != 0
    assert project_path.read_bytes() == original
    assert list(project_path.parent.glob(".*.part"))
    save_project(open_project(project_path, Progress()), project_path, Progress())
    assert not list(project_path.parent.glob(".*.part"))


@pytest.mark.slow
def test_damaged_project_is_rejected_or_opens_with_the_same_values(project_path):
    original = project_path.read_bytes()
    rejection_count = 0
    for offset in np.random.default_rng(0).integers(len(original), size=60):
        for damaged in (
            original[:offset],
            original[:offset] + bytes([original[offset] ^ 255]) + original[offset + 1 :],
        ):
            project_path.write_bytes(damaged)
            try:
                assert build_stored_plan(open_project(project_path, Progress())).values[
                    :, 0
                ].sum() == pytest.approx(2408)
            except InputError as error:
                rejection_count += "plan.shelfcast" in str(error)
            assert project_path.read_bytes() == damaged
    assert rejection_count > 80


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"format": 2', '"format": 3', "newer version"),
        ('"name": "seasonal_naive"', '"name": "subprocess.Popen"', "damaged"),
        ('"overrides"', '"unknown_key"', "damaged"),
        ('"<f4"', '"|O"', "damaged"),
    ],
)
def test_project_with_a_newer_format_or_unknown_content_is_rejected(project_path, old, new, expected_message):
    rewrite_document(project_path, lambda text: text.replace(old, new))
    with pytest.raises(InputError, match=expected_message):
        open_project(project_path, Progress())


def test_project_without_a_result_keeps_its_overrides(project_path):
    save_project(replace(open_project(project_path, Progress()), result=None), project_path, Progress())
    state = open_project(project_path, Progress())
    assert (state.result, len(state.plan_config.overrides)) == (None, 1)


def test_project_size_limit_follows_the_available_memory(tmp_path, monkeypatch):
    path = save_project(
        build_project_state(
            build_plan_from_directory(write_csv_files(tmp_path, sales=generate_shop_sales()))
        ),
        tmp_path / "a.shelfcast",
        Progress(),
    )
    monkeypatch.setattr(project_file, "MAX_UNPACKED_BYTES", 10)
    assert open_project(path, Progress()).result
    monkeypatch.setattr(project_file, "get_available_memory", lambda: 10)
    with pytest.raises(InputError, match="limit"):
        open_project(path, Progress())


@pytest.mark.slow
def test_reopened_auto_refits_to_the_same_effects_and_predictions(tmp_path):
    rows = generate_shop_sales(48)
    result = build_plan_from_directory(
        write_csv_files(tmp_path, sales=rows), Auto(effort="quick"), window_count=2
    ).result
    path = save_project(
        build_project_state(build_baseline_plan(result)), tmp_path / "a.shelfcast", Progress()
    )
    reopened = refit_selected_model(open_project(path, Progress()).result, Progress())
    assert describe_model(reopened) == describe_model(result)
    assert reopened.forecast.compute_effects(1, 2) == pytest.approx(
        result.forecast.compute_effects(1, 2), rel=1e-4
    )
    assert reopened.forecast.predict_with_covariates(reopened.history, Progress()) == pytest.approx(
        result.forecast.values, rel=1e-5
    )
