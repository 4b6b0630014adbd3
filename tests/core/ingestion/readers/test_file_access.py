"""Size limits and access errors of input files."""

from pathlib import Path

import pytest

from core.common.notices import InputError
from core.ingestion.readers import file_access
from tests.helpers import load_directory, write_csv_files


def test_load_with_file_over_size_limit_raises_input_error(tmp_path):
    with (tmp_path / "sales.xlsx").open("wb") as file:
        file.truncate(2_100_000_000)
    with pytest.raises(InputError, match="the limit is 2 GB"):
        load_directory(tmp_path)


def test_load_with_missing_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load_directory(tmp_path / "missing.csv")


def test_load_with_locked_file_raises_input_error(tmp_path, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError

    write_csv_files(tmp_path, sales="Date,Sales\n2024-01-01,1\n2024-01-02,2\n")
    monkeypatch.setattr(Path, "open", raise_permission_error)
    with pytest.raises(InputError, match=r"sales\.csv: it is locked"):
        load_directory(tmp_path)


def test_compute_max_text_bytes_with_low_memory_lowers_limit(monkeypatch):
    monkeypatch.setattr(file_access, "get_available_memory", lambda: 3_000_000_000)
    assert file_access.compute_max_text_bytes() == 500_000_000
