"""Loads the files with the current import options, retaining partial results if loading fails."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from core.common.notices import AmbiguousInputError, InputError, SuggestedFix
from core.common.progress import Progress
from core.ingestion.config import FileRole, ImportConfig
from core.ingestion.dataset import Dataset
from core.ingestion.readers.source import SourceTables, read_source
from core.ingestion.reshaping.wide_tables import find_period_columns
from core.ingestion.signatures import TableSignatures, compute_table_signatures
from core.ingestion.tables.table import Table
from core.pipeline.config import ForecastConfig
from core.services.datasets import load_dataset
from core.storage.import_profiles import apply_import_profile
from desktop_app.wizard.parsed_rows import parse_preview_rows

type DatasetCallback = Callable[[Dataset], None]


@dataclass(frozen=True, eq=False)
class ImportPreview:
    """The result of one import attempt. If ``error_message`` is set, it holds what preceded the error."""

    # The requested configuration, without inferred options.
    config: ForecastConfig
    source: SourceTables | None = None
    # ``config.import_config`` together with the options that were inferred.
    import_config: ImportConfig = field(default_factory=ImportConfig)
    dataset: Dataset | None = None
    error_message: str = ""
    # Option values that would resolve the error.
    suggested_fixes: tuple[SuggestedFix, ...] = ()
    # Set if the error is a question, whose answers are ``suggested_fixes``.
    question: AmbiguousInputError | None = None
    # The history table's columns whose headers are periods.
    period_column_names: frozenset[str] = frozenset()
    # The first unparsed lines and the first parsed rows of each table, by table name.
    raw_texts: dict[str, str] = field(default_factory=dict)
    parsed_frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    # The signatures of the tables before an import profile is applied. Only ``build_initial_preview`` sets them.
    signatures: TableSignatures = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, Table]:
        return self.source.tables if self.source else {}

    @property
    def table_names(self) -> list[str]:
        """The names of the parsed tables, and of any file that has raw text but could not be parsed."""
        return list(self.raw_texts | self.tables)

    @property
    def history_table(self) -> Table | None:
        history_names = self.import_config.list_files_with_role(FileRole.HISTORY)
        return next((self.tables[name] for name in history_names if name in self.tables), None)


def build_initial_preview(
    config: ForecastConfig, profile_directory: Path, on_dataset: DatasetCallback, progress: Progress
) -> ImportPreview:
    """Preview newly opened files, applying the import profile saved for files with the same columns."""
    source_preview = _read_source_preview(config, progress.create_subtask(0, 0.5))
    signatures = compute_table_signatures(source_preview.tables, source_preview.raw_texts)
    profile_config = apply_import_profile(profile_directory, signatures, config)
    if not source_preview.source and profile_config == config:
        return replace(source_preview, signatures=signatures)
    preview = build_import_preview(
        profile_config, source_preview, on_dataset, progress.create_subtask(0.5, 1)
    )
    return replace(preview, signatures=signatures)


def build_import_preview(
    config: ForecastConfig,
    previous_preview: ImportPreview | None,
    on_dataset: DatasetCallback,
    progress: Progress,
) -> ImportPreview:
    """Load the dataset of ``config``, reusing the tables of ``previous_preview`` if they are still valid.

    ``on_dataset`` receives the dataset before its quality checks run, because they can take seconds.
    """
    if previous_preview and _can_reuse_source(previous_preview, config):
        preview = ImportPreview(
            config,
            source=previous_preview.source,
            import_config=config.import_config,
            raw_texts=previous_preview.raw_texts,
        )
    else:
        preview = _read_source_preview(config, progress.create_subtask(0, 0.5))
        progress = progress.create_subtask(0.5, 1)
    if not preview.source:
        return preview
    return _add_table_previews(_add_dataset(preview, on_dataset, progress))


def _can_reuse_source(preview: ImportPreview, config: ForecastConfig) -> bool:
    return (
        preview.source is not None
        and preview.config.parse_options == config.parse_options
        and preview.source.is_valid_for_config(config.import_config)
    )


def _read_source_preview(config: ForecastConfig, progress: Progress) -> ImportPreview:
    """Return a preview with the source tables, or with the error and the raw text read before it."""
    raw_texts: dict[str, str] = {}
    try:
        source = read_source(
            config.paths, config.parse_options, config.import_config, progress, on_text=raw_texts.__setitem__
        )
    except InputError as error:
        return ImportPreview(
            config,
            import_config=config.import_config,
            error_message=str(error),
            suggested_fixes=error.suggested_fixes,
            raw_texts=raw_texts,
        )
    return ImportPreview(config, source=source, import_config=config.import_config, raw_texts=raw_texts)


def _add_dataset(preview: ImportPreview, on_dataset: DatasetCallback, progress: Progress) -> ImportPreview:
    """Return ``preview`` with its dataset, or with the error and the options inferred before it."""
    inferred_configs = [preview.config.import_config]
    try:
        dataset = load_dataset(
            preview.config, progress, source=preview.source, on_inferred_config=inferred_configs.append
        )
        on_dataset(dataset)
        progress.create_subtask(1, 1, "Checking the data's health")
        dataset = dataset.drop_provenance()
    except InputError as error:
        return replace(
            preview,
            import_config=inferred_configs[-1],
            error_message=str(error),
            suggested_fixes=error.suggested_fixes,
            question=error.with_traceback(None) if isinstance(error, AmbiguousInputError) else None,
        )
    return replace(preview, import_config=dataset.import_config, dataset=dataset)


def _add_table_previews(preview: ImportPreview) -> ImportPreview:
    """Return ``preview`` with ``period_column_names`` and ``parsed_frames`` set."""
    history_table = preview.history_table
    period_names = find_period_columns(history_table, preview.tables.values()) if history_table else []
    key_names = preview.import_config.by or ()
    parsed_frames = {name: parse_preview_rows(table, key_names) for name, table in preview.tables.items()}
    return replace(preview, period_column_names=frozenset(period_names), parsed_frames=parsed_frames)
