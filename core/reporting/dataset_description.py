"""Describes how the input files were interpreted, as the JSON-serialisable output of ``inspect``."""

from typing import Any

import numpy as np

from core.common.notices import Notice
from core.ingestion.dataset import Dataset
from core.ingestion.inference.grouping import Grouping
from core.ingestion.tables.control_totals import ControlTotalEntry

MAX_SOURCE_LOCATIONS = 5
# This precision hides the noise of adding binary fractions, and keeps the cents of a total of ten billion.
TOTAL_SIGNIFICANT_DIGITS = 13


def summarize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return the output of ``inspect``. Its keys are a public format, independent of the Python field names."""
    import_config = dataset.import_config
    control_totals = dataset.control_totals
    endpoints = np.array([dataset.first_date, dataset.last_date]).astype("datetime64[s]")
    first_date, last_date = dataset.panel.calendar.format_iso(endpoints)
    integer_digit_count = len(f"{abs(dataset.control_total):.0f}")
    decimal_places = TOTAL_SIGNIFICANT_DIGITS - integer_digit_count
    return {
        "date": import_config.date,
        "value": import_config.products or import_config.value,
        "by": import_config.by,
        "period": import_config.period,
        "series": dataset.panel.series_count - dataset.forecast_only_series_count,
        "series_without_history": dataset.forecast_only_series_count,
        "first": first_date[:10],
        "last": last_date[:10],
        **_summarize_totals(control_totals.source_totals, decimal_places),
        "left_out": [
            {"reason": exclusion.reason, **_summarize_totals(exclusion, decimal_places)}
            for exclusion in control_totals.exclusions
        ],
        "used": _summarize_totals(control_totals.used_totals, decimal_places),
        "horizon": dataset.horizon,
        "absent": import_config.absent.label if import_config.absent else None,
        "files": [_summarize_file(dataset, file_name) for file_name in import_config.files],
        "notices": [notice.message for notice in dataset.notices],
        "health": [
            _summarize_quality_notice(notice) for notice in dataset.quality_notices if notice.occurrence_count
        ],
        "groupings": [_summarize_grouping(grouping) for grouping in dataset.suggested_groupings],
    }


def _summarize_totals(entry: ControlTotalEntry, decimal_places: int) -> dict[str, float]:
    return {"total": round(entry.total, decimal_places), "rows": entry.row_count}


def _summarize_file(dataset: Dataset, file_name: str) -> dict[str, Any]:
    """Return the file's name and role, and its join, match rate and column roles where it has them."""
    import_config = dataset.import_config
    column_roles = {
        column_name: role.label
        for (column_file_name, column_name), role in import_config.roles.items()
        if column_file_name == file_name
    }
    optional_fields = {
        "join": import_config.joins.get(file_name),
        "matched": dataset.join_match_rates.get(file_name),
        "columns": column_roles,
    }
    populated_fields = {key: value for key, value in optional_fields.items() if value or value == 0}
    return {"name": file_name, "role": import_config.files[file_name].label} | populated_fields


def _summarize_quality_notice(notice: Notice) -> dict[str, Any]:
    return {
        "cause": notice.cause,
        "count": notice.occurrence_count,
        "message": notice.message,
        "places": notice.locations[:MAX_SOURCE_LOCATIONS],
    }


def _summarize_grouping(grouping: Grouping) -> dict[str, Any]:
    return {"by": grouping.by, "period": grouping.period, "series": grouping.series}
