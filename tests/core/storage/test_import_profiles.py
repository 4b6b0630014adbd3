import json
from dataclasses import replace

import pytest

from core.ingestion.config import AbsentPolicy, ColumnRole, FileRole, ImportConfig
from core.ingestion.readers.source import ParseOptions
from core.pipeline.config import ForecastConfig
from core.storage.import_profiles import apply_import_profile, save_import_profile
from core.timeseries.calendar import Period


def build_config(sales, stores):
    import_config = ImportConfig(
        files={stores: FileRole.SIDE},
        value="units",
        by=(),
        roles={(sales, "price"): ColumnRole.PAST},
        joins={stores: {"id": "store"}},
        period=Period.WEEK,
        week_start=6,
        excluded={"status": ("void",)},
        absent=AbsentPolicy.CLOSED,
        outliers="correct",
    )
    return ForecastConfig(
        parse_options=ParseOptions(date_order="dmy", header_rows={sales: 3}), import_config=import_config
    )


JANUARY, FEBRUARY = {"jan.csv": "a|b", "s.csv": "c"}, {"feb.csv": "a|b", "t.csv": "c"}
FORMAT_1 = """{"format": 1, "reading": {"date_order": "dmy"},
 "answers": {"value": "units", "by": [], "period": "week", "week_start": 6, "excluded": {"status": ["void"]},
             "absent": "closed", "outliers": "correct"},
 "tables": {"c": {"role": "side table", "join": {"id": "store"}},
            "a|b": {"columns": {"price": "history only"}, "header_row": 3}}}"""


@pytest.fixture
def profile_path(tmp_path):
    config = build_config(*JANUARY)
    save_import_profile(
        tmp_path, JANUARY, replace(config, import_config=replace(config.import_config, end="2024-01-20"))
    )
    return next(tmp_path.iterdir())


def test_profile_applies_to_renamed_files_with_the_same_columns_without_its_dates(profile_path):
    assert apply_import_profile(profile_path.parent, FEBRUARY, ForecastConfig()) == build_config(*FEBRUARY)
    assert (
        apply_import_profile(profile_path.parent, {"jan.csv": "a|b|x", "s.csv": "c"}, ForecastConfig())
        == ForecastConfig()
    )


def test_format_1_profile_is_migrated_and_left_unchanged(tmp_path):
    path = tmp_path / "9d67773fecfc422fc47b2d18.json"
    path.write_text(FORMAT_1)
    config = apply_import_profile(tmp_path, JANUARY, ForecastConfig())
    assert config == build_config(*JANUARY)
    save_import_profile(tmp_path, JANUARY, config)
    assert path.read_text() == FORMAT_1


@pytest.mark.parametrize("text", ["{", "[]", '{"format": 1}', FORMAT_1.replace("week", "eon", 1)])
def test_damaged_profile_is_ignored(profile_path, text):
    profile_path.write_text(text)
    assert apply_import_profile(profile_path.parent, JANUARY, ForecastConfig()) == ForecastConfig()


def test_profile_of_a_newer_format_is_not_overwritten(profile_path):
    profile_path.write_text('{"format": 3}')
    save_import_profile(profile_path.parent, JANUARY, build_config(*JANUARY))
    assert json.loads(profile_path.read_text()) == {"format": 3}
