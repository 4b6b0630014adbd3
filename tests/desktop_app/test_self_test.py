import io
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from pypdf import PdfReader

from core.ingestion.readers.file_access import SUPPORTED_SUFFIXES
from core.models.base import PrecomputedFit
from core.pipeline.registry import get_model_registry
from desktop_app import self_test
from desktop_app.self_test import engine, formats
from desktop_app.system import configure_standard_streams
from tests.helpers import generate_shop_sales, write_csv_files

SINGLE_MODEL_SELF_TEST_SCRIPT = """
import sys
from desktop_app.self_test import engine
from desktop_app.cli.main import main
engine.MODEL_NAMES = ("ses",)
sys.exit(main(["self-test"]))
"""
# The last argument, the output directory, also replaces the directory of bundled fonts.
FONT_DIRECTORY_OVERRIDE_SCRIPT = """
import sys
from pathlib import Path
from desktop_app import system
from desktop_app.cli.main import main
system.get_resource_path = lambda _: Path(sys.argv[-1])
sys.exit(main())
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can have no fonts installed.")


def run_report_without_system_fonts(directory):
    font_config_path = directory / "fonts.conf"
    font_config_path.write_text("<fontconfig/>")
    write_csv_files(directory, sales=generate_shop_sales())
    arguments = ["run", directory, "--model", "naive", "--report", "--out", directory]
    return subprocess.run(
        [sys.executable, "-c", FONT_DIRECTORY_OVERRIDE_SCRIPT, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"FONTCONFIG_FILE": str(font_config_path)},
    )


@pytest.fixture
def naive_check_only(monkeypatch):
    checks = {"fit naive": engine.build_checks()["fit naive"]}
    monkeypatch.setattr(self_test, "collect_checks", lambda: checks)
    yield
    # Restoring a deleted key would change the order of the cached registry.
    get_model_registry.cache_clear()


def test_engine_checks_cover_every_registered_model():
    assert {*engine.MODEL_NAMES, "chronos"} == set(get_model_registry())


def test_format_checks_cover_every_supported_suffix():
    check_names = list(formats.build_checks())
    for suffix in SUPPORTED_SUFFIXES:
        assert any(check_name.endswith(suffix) for check_name in check_names), suffix


def test_self_test_with_complete_installation_passes_every_check():
    process = subprocess.run(
        [sys.executable, "-c", SINGLE_MODEL_SELF_TEST_SCRIPT], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("ok  ") == 14


def test_self_test_with_missing_model_fails(naive_check_only, monkeypatch, capsys):
    monkeypatch.delitem(get_model_registry(), "naive")
    assert self_test.run_self_test() == 1
    assert "FAILED  fit naive" in capsys.readouterr().out


def test_self_test_with_model_that_falls_back_fails(naive_check_only, monkeypatch, capsys):
    monkeypatch.setattr(PrecomputedFit, "predict", lambda fit, *_: fit.values * float("nan"))
    assert self_test.run_self_test() == 1
    assert "FAILED  fit naive" in capsys.readouterr().out


def test_configure_standard_streams_with_missing_stream_and_legacy_encoding_allows_any_text(monkeypatch):
    cp1252_stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", cp1252_stream)
        patch.setattr(sys, "stderr", None)
        configure_standard_streams()
        print("Ч", end="")
        with sys.stderr as null_stream:
            null_stream.write("Ч")
    assert cp1252_stream.buffer.getvalue() == rb"\u0427"


@linux_only
def test_report_without_system_fonts_uses_bundled_font(tmp_path):
    font_directory = Path(find_spec("matplotlib").origin).parent / "mpl-data/fonts/ttf"
    shutil.copy(font_directory / "DejaVuSans.ttf", tmp_path)
    process = run_report_without_system_fonts(tmp_path)
    assert process.returncode == 0, process.stderr
    first_page_text = PdfReader(tmp_path / "report.pdf").pages[0].extract_text()
    assert "Likely range" in first_page_text.replace("\t", " ")


@linux_only
def test_report_without_any_font_exits_with_code_2(tmp_path):
    process = run_report_without_system_fonts(tmp_path)
    assert process.returncode == 2
    assert "needs a font" in process.stderr
