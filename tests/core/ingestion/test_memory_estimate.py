"""Limits on the size and the memory use of a forecast run."""

import numpy as np
import pandas as pd
import pytest

from core.common import memory
from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion import memory_estimate
from core.pipeline.config import ForecastConfig
from core.pipeline.runner import run_pipeline
from core.timeseries.calendar import Period
from tests.helpers import build_cartesian_product, generate_iso_dates, load_directory, write_csv_files


@pytest.fixture
def sales_directory(tmp_path):
    """A directory with two years of daily sales for three shops."""
    sales = build_cartesian_product(
        date=generate_iso_dates("2022-01-01", 730), shop=["Málaga", "Zürich", "Köln"]
    )
    sales["units"] = np.random.default_rng(0).integers(1, 90, len(sales))
    return write_csv_files(tmp_path, sales=sales)


def test_load_with_too_many_cells_raises_input_error(tmp_path):
    sales = pd.DataFrame(
        {
            "date": np.resize(generate_iso_dates("1990-01-01", 13_000), 20_000),
            "item": [f"i{index}" for index in range(20_000)],
            "units": 1,
        }
    )
    with pytest.raises(InputError, match="exceeds the limit of 250,000,000"):
        load_directory(write_csv_files(tmp_path, sales=sales), by=("item",), period=Period.DAY)


def test_load_with_insufficient_memory_suggests_start_that_fits(sales_directory, monkeypatch):
    monkeypatch.setattr(memory_estimate, "get_available_memory", lambda: 45_000)
    with pytest.raises(
        InputError, match=r"3 series × \d+ periods would need .* Use the last year"
    ) as error_info:
        load_directory(sales_directory)
    suggested_start = error_info.value.suggested_fixes[0].option_value
    assert load_directory(sales_directory, start=suggested_start).panel.history_length == 365


def test_run_pipeline_with_insufficient_memory_raises_input_error(sales_directory, monkeypatch):
    dataset = load_directory(sales_directory)
    monkeypatch.setattr(memory_estimate, "get_available_memory", lambda: 45_000)
    with pytest.raises(InputError, match="would need"):
        run_pipeline(ForecastConfig(), dataset, Progress())


@pytest.mark.slow
def test_run_pipeline_with_memory_exhausted_during_run_raises_memory_limit_exceeded(
    sales_directory, monkeypatch
):
    dataset = load_directory(sales_directory)
    monkeypatch.setattr(memory, "CHECK_INTERVAL_SECONDS", 0)

    def simulate_memory_exhaustion(fraction, _):
        if fraction > 0.2:
            monkeypatch.setattr(memory, "get_available_memory", lambda: -1)

    with pytest.raises(memory.MemoryLimitExceeded):
        run_pipeline(ForecastConfig(), dataset, Progress(simulate_memory_exhaustion))
