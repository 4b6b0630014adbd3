"""Removes what a filter has left out from a dataset, before it is saved or described in a report."""

import re
from dataclasses import replace

import numpy as np

from core.common import keywords
from core.common.notices import Notice
from core.ingestion.dataset import Dataset
from core.ingestion.reshaping.filters import list_filtered_columns
from core.ingestion.tables.control_totals import FILTER_REASONS, ControlTotalEntry, ControlTotals
from core.timeseries.panel import Covariate

_ROW_LOCATION_PATTERN = re.compile(r".*, row \d+")
_PARTIAL_TEMPLATE_NOTICE = Notice(
    "partial_template",
    "A saved project holds only the template's rows that pass the filters. To fill in all of it, load the files.",
)


def list_user_filters(dataset: Dataset) -> list[str]:
    """Return the filtered columns, except those of statuses and of measures, which do not divide the business."""
    measure_fixes = (
        fix for notice in dataset.notices if notice.cause == "measures" for fix in notice.suggested_fixes
    )
    measure_names = {
        name for fix in measure_fixes if isinstance(fix.option_value, dict) for name in fix.option_value
    }
    return [
        name
        for name in list_filtered_columns(dataset.import_config)
        if name not in measure_names and not keywords.contains_keyword(name, "status")
    ]


def collect_hidden_labels(dataset: Dataset) -> set[str]:
    """Return the texts of the source files that may belong only to the rows that were filtered out."""
    labels = {
        label for choices in dataset.filter_choices.values() for label in choices if isinstance(label, str)
    }
    labels -= set(dataset.panel.labels.to_numpy().ravel())
    labels -= {label for labels in dataset.import_config.filters.values() for label in labels}
    return {label for label in labels if any(map(str.isalpha, label))}


def mentions_label(text: str, labels: set[str]) -> bool:
    text = text.lower()
    candidates = (label for label in map(str.lower, labels) if label in text)
    return any(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text) for label in candidates)


def redact_dataset(dataset: Dataset) -> Dataset:
    """Return ``dataset`` without its provenance, and without the names and amounts that its filters leave out."""
    dataset = dataset.drop_provenance()
    if not list_user_filters(dataset):
        return dataset
    hidden_labels = collect_hidden_labels(dataset)
    panel = dataset.panel
    notices = _redact_notices(dataset.notices, hidden_labels)
    submission = dataset.submission
    if submission and not (is_kept := submission.series_indices >= 0).all():
        notices += (_PARTIAL_TEMPLATE_NOTICE,)
        submission = replace(
            submission,
            cells=submission.cells.reindex(np.flatnonzero(is_kept)).reset_index(drop=True),
            series_indices=submission.series_indices[is_kept],
            period_indices=submission.period_indices[is_kept],
        )
    return replace(
        dataset,
        panel=replace(
            panel,
            covariates=tuple(map(_drop_unused_rows, panel.covariates)),
            weight=_drop_unused_rows(panel.weight) if panel.weight else None,
        ),
        submission=submission,
        notices=notices,
        minor_notices=_redact_notices(dataset.minor_notices, hidden_labels),
        control_totals=_redact_control_totals(dataset.control_totals),
        filter_choices={},
        inventory=tuple(table.drop_unmatched_rows(panel.labels) for table in dataset.inventory),
        unit_values=tuple(map(_drop_unused_rows, dataset.unit_values)),
        residual_amounts=tuple(map(_drop_unused_rows, dataset.residual_amounts)),
        ledger=replace(dataset.ledger, source_revenue=None) if dataset.ledger else None,
    )


def _redact_notices(notices: tuple[Notice, ...], hidden_labels: set[str]) -> tuple[Notice, ...]:
    return tuple(
        replace(notice, locations=tuple(filter(_ROW_LOCATION_PATTERN.fullmatch, notice.locations)))
        for notice in notices
        if notice.cause in ("statuses", "measures") or not mentions_label(notice.message, hidden_labels)
    )


def _redact_control_totals(totals: ControlTotals) -> ControlTotals:
    """Begin after the last filter, because every earlier step includes the rows that it removes."""
    start = max(
        (index + 1 for index, entry in enumerate(totals.exclusions) if entry.reason in FILTER_REASONS),
        default=0,
    )
    if not start:
        return totals
    entries = (totals.used_totals, *totals.exclusions[start:])
    source_totals = ControlTotalEntry(
        "Read, after the filters",
        sum(entry.row_count for entry in entries),
        sum(entry.total for entry in entries),
    )
    return replace(totals, source_totals=source_totals, exclusions=entries[1:])


def _drop_unused_rows(covariate: Covariate) -> Covariate:
    """Keep the rows and labels that a series reads, and the last row, which holds the default."""
    row_count = len(covariate.values)
    rows, row_indices = np.unique(
        np.append(covariate.row_indices.astype(int) % row_count, row_count - 1), return_inverse=True
    )
    values = covariate.values[rows]
    is_used = np.isin(np.arange(len(covariate.labels)), values)
    labels = tuple(label if is_used[index] else "" for index, label in enumerate(covariate.labels))
    return replace(covariate, values=values, row_indices=row_indices[:-1], labels=labels)
