import importlib.util
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
LOCK_TEXT = (ROOT / "requirements.lock").read_text("utf-8")


@pytest.fixture
def bootstrap(tmp_path):
    spec = importlib.util.spec_from_file_location("bootstrap", ROOT / "packaging" / "bootstrap.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.ENVIRONMENT, module.PYTHON, module.UV = tmp_path, tmp_path / "python", tmp_path / "uv"
    module.UV.touch()
    return module


def test_every_tool_requires_the_version_in_python_version_file(bootstrap):
    version = bootstrap.PYTHON_VERSION
    assert re.fullmatch(r"3\.\d+", version)
    assert PROJECT["project"]["requires-python"].startswith(f">={version},")
    assert PROJECT["tool"]["mypy"]["python_version"] == version
    assert PROJECT["tool"]["ruff"]["target-version"] == f"py{version.replace('.', '')}"
    assert f"--python-version {version} " in LOCK_TEXT


def test_lock_file_names_no_index_and_one_xgboost_version():
    assert "://" not in LOCK_TEXT
    assert len(set(re.findall(r"^xgboost\S*==(\S+)", LOCK_TEXT, re.MULTILINE))) == 1


def test_set_up_without_the_interpreter_says_what_to_install(bootstrap, monkeypatch):
    monkeypatch.setattr(bootstrap.subprocess, "call", lambda *_, **__: 2)
    with pytest.raises(SystemExit, match=f"^Install Python {bootstrap.PYTHON_VERSION} "):
        bootstrap.main(["app"])


def test_set_up_is_repeated_only_when_the_lock_file_changes(bootstrap, monkeypatch, tmp_path):
    commands = []
    monkeypatch.setattr(bootstrap.subprocess, "call", lambda command, **_: commands.append(command))
    bootstrap.ensure_environment()
    bootstrap.PYTHON.touch()
    bootstrap.ensure_environment()
    assert [command[2] for command in commands] == ["venv", "pip", "-m"]
    bootstrap.LOCK_FILE = tmp_path / "requirements.lock"
    bootstrap.LOCK_FILE.write_text("numpy==9")
    bootstrap.ensure_environment()
    assert [command[2] for command in commands] == ["venv", "pip", "-m"] * 2


def test_set_up_with_unreachable_model_hub_continues_with_a_message(bootstrap, monkeypatch, capsys):
    monkeypatch.setattr(bootstrap.subprocess, "call", lambda command, **_: 2 * ("download-model" in command))
    assert bootstrap.main(["app"]) == 0
    assert "Continuing without Chronos-2" in capsys.readouterr().err
