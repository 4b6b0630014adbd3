import errno
from pathlib import Path

import pytest

from core.common.atomic_write import validate_output_paths
from core.common.notices import InputError


@pytest.mark.parametrize("directory", [".", "new", "new/nested", "new/../other"])
def test_validate_output_paths_with_writable_directory_changes_nothing(tmp_path, directory):
    existing_path = tmp_path / "forecast.csv"
    existing_path.write_text("old")
    validate_output_paths([tmp_path / directory / "forecast.csv"], [])
    assert list(tmp_path.iterdir()) == [existing_path]
    assert existing_path.read_text() == "old"


@pytest.mark.parametrize("directory", ["file", "file/nested", pytest.param("new/" + "x" * 300, id="long")])
def test_validate_output_paths_with_invalid_directory_raises_and_leaves_nothing(tmp_path, directory):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="it cannot be written"):
        validate_output_paths([tmp_path / directory / "forecast.csv"], [])
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def test_validate_output_paths_with_full_disk_raises_and_leaves_nothing(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(InputError, match="results: it cannot be written: No space left"):
        validate_output_paths([tmp_path / "results" / "forecast.csv"], [])
    assert list(tmp_path.iterdir()) == []
