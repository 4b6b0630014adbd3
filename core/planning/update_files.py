"""Decides which files an updated project reads, and carries its import options onto them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.config import VALUE_FROM_COLUMNS, FileRole, FileUpdate, ImportConfig, RestatementPolicy
from core.ingestion.dataset import Dataset
from core.ingestion.loader import build_dataset
from core.ingestion.readers.file_access import find_files
from core.ingestion.readers.source import ALL_FILES, SourceTables, read_source
from core.ingestion.reshaping.wide_tables import find_period_columns, parse_period_dates
from core.ingestion.signatures import compute_table_signatures
from core.pipeline.config import ForecastConfig


def build_update_config(
    config: ForecastConfig, dataset: Dataset, paths: Sequence[Path], progress: Progress
) -> tuple[ForecastConfig, SourceTables]:
    """Return ``config`` for the new files at ``paths``, and their tables. ``dataset`` is the previous data.

    A previous file is read too, unless a new one with its columns goes back as far.
    """
    new_config, source = _read_new_files(config, dataset, tuple(paths), progress.create_subtask(0, 0.4))
    new_paths = set(source.paths.values())
    starts = _find_first_dates(source, dataset, new_config.import_config, progress.create_subtask(0.4, 0.6))
    paths_by_table = _map_tables_to_paths(dataset)
    roles = dataset.import_config.files
    history_names = dataset.import_config.list_files_with_role(FileRole.HISTORY)
    history_start = starts.get(dataset.table_signatures[history_names[0]], dataset.actuals_end)
    is_increment = history_start > dataset.panel.period_edges[dataset.panel.history_length // 2]
    has_history = dataset.table_signatures[history_names[0]] in starts
    has_known_table = not starts.keys().isdisjoint(dataset.table_signatures.values())

    def is_needed(name: str) -> bool:
        start = starts.get(dataset.table_signatures[name], dataset.actuals_end)
        return bool(start >= dataset.panel.period_edges[1] or (is_increment and np.isnat(start)))

    needed_paths = [
        path
        for name, path in paths_by_table.items()
        if roles[name] in (FileRole.HISTORY, FileRole.SIDE, FileRole.HOLIDAYS)
        and path not in new_paths
        and (roles[name] is not FileRole.HISTORY or has_history or _has_only_side_tables(starts, dataset))
        and is_needed(name)
    ]
    retained_paths = [path for path in dict.fromkeys(needed_paths) if path.exists()]
    has_earlier_sales = any(paths_by_table.get(name) in retained_paths for name in history_names)
    if is_increment and has_history and (not has_earlier_sales or not all(map(Path.exists, needed_paths))):
        raise InputError(
            f"The new sales begin on {str(history_start)[:10]}, and the files with the earlier sales have "
            "been moved or replaced. Provide the whole history."
        )
    if retained_paths and has_known_table:
        new_config, source = _read_new_files(
            config, dataset, (*retained_paths, *paths), progress.create_subtask(0.6, 1)
        )
    added_paths = tuple(path for path in find_files(paths) if path not in dataset.source_paths)
    update = FileUpdate(added_paths, str(dataset.panel.history_edges[-1]))
    used_paths = set(source.paths.values())
    updates = (
        *(earlier for earlier in config.import_config.updates if used_paths & set(earlier.paths)),
        update,
    )
    return replace(new_config, import_config=replace(new_config.import_config, updates=updates)), source


def change_restatement_policy(
    config: ForecastConfig, dataset: Dataset, previous: Dataset, policy: RestatementPolicy, progress: Progress
) -> tuple[ForecastConfig, SourceTables]:
    """Return the updated ``config``, which gave ``dataset``, with another ``policy`` for its last update."""
    paths = config.paths
    if policy == "keep":
        # The earlier figures are in the earlier files, even if the new ones hold the whole history.
        kept_roles = (FileRole.HISTORY, FileRole.SIDE)
        earlier_paths = (
            path
            for name, path in _map_tables_to_paths(previous).items()
            if previous.import_config.files[name] in kept_roles and path.exists()
        )
        paths = tuple(dict.fromkeys([*earlier_paths, *paths]))
    new_config, source = _read_new_files(config, dataset, paths, progress)
    *earlier_updates, update = config.import_config.updates
    import_config = replace(
        new_config.import_config, updates=(*earlier_updates, replace(update, policy=policy))
    )
    return replace(new_config, import_config=import_config), source


def _map_tables_to_paths(dataset: Dataset) -> dict[str, Path]:
    names = (name for name, role in dataset.import_config.files.items() if role is not FileRole.IGNORED)
    return dict(zip(names, dataset.source_paths, strict=True))


def _has_only_side_tables(starts: dict[str, np.datetime64], dataset: Dataset) -> bool:
    """Return whether each new table is a known one. An unknown table may be the sales, with other columns."""
    return starts.keys() <= set(dataset.table_signatures.values())


def _find_first_dates(
    source: SourceTables, dataset: Dataset, import_config: ImportConfig, progress: Progress
) -> dict[str, np.datetime64]:
    """Return the first date of the tables with each signature, or NaT if they have none."""
    tables = source.tables
    starts: dict[str, np.datetime64] = {}
    for name, signature in compute_table_signatures(tables, {}).items():
        table = tables[name]
        start = np.datetime64("NaT", "s")
        if table.date_column:
            # One month's dates may read two ways, until they are stacked with the earlier ones.
            start = max(np.fmin.reduce(dates) for dates in table.date_column.date_candidates)
        elif find_period_columns(table, tables.values()):
            with suppress(InputError):
                start = parse_period_dates(table, tables.values()).min()
        starts[signature] = np.fmin(start, starts.get(signature, start))
    history_signature = dataset.table_signatures[
        dataset.import_config.list_files_with_role(FileRole.HISTORY)[0]
    ]
    if history_signature not in starts or np.isnat(starts[history_signature]):
        # The sales may have numbered periods, or a column more than before.
        with suppress(InputError):
            new_dataset = build_dataset(source, import_config, progress)
            new_name = new_dataset.import_config.list_files_with_role(FileRole.HISTORY)[0]
            if new_dataset.table_signatures[new_name] not in set(dataset.table_signatures.values()) - {
                history_signature
            }:
                starts[history_signature] = new_dataset.panel.period_edges[0]
    return starts


def _read_new_files(
    config: ForecastConfig, dataset: Dataset, paths: tuple[Path, ...], progress: Progress
) -> tuple[ForecastConfig, SourceTables]:
    """Read ``paths`` with the options of ``config``, and return those options keyed by the new table names."""
    parse_options = config.parse_options
    if len(dataset.table_signatures) == 1:
        # The only table's delimiter and header row also apply to its replacement, whatever its name is.
        parse_options = replace(
            parse_options,
            delimiters=_convert_to_default_option(parse_options.delimiters),
            header_rows=_convert_to_default_option(parse_options.header_rows),
        )
    source = read_source(paths, parse_options, config.import_config, progress, strict=False)
    new_config = replace(
        config,
        paths=paths,
        parse_options=parse_options.filter_by_tables(source.tables),
        import_config=_migrate_import_config(config.import_config, dataset, source),
    )
    return new_config, source


def _convert_to_default_option[Value](values_by_table: dict[str, Value]) -> dict[str, Value]:
    """Store the last value under ``ALL_FILES``, so that it applies to every table."""
    return {ALL_FILES: list(values_by_table.values())[-1]} if values_by_table else {}


def _migrate_import_config(
    import_config: ImportConfig, dataset: Dataset, source: SourceTables
) -> ImportConfig:
    """Key the per-table options by the table names in ``source``, and fix the options inferred for ``dataset``."""
    resolved_config = dataset.import_config
    previous_names = _match_previous_tables(dataset, source)

    def rename_tables[Value](values_by_table: dict[str, Value]) -> dict[str, Value]:
        return {
            new_name: values_by_table[previous_name]
            for new_name, previous_name in previous_names.items()
            if previous_name in values_by_table
        }

    # A month of prices could otherwise be taken for the sales, or for a list of holidays.
    side_roles = {
        name: role
        for name, role in resolved_config.files.items()
        if role in (FileRole.SIDE, FileRole.HOLIDAYS)
    }
    # The inferred options that define a series and a period must not change between updates.
    return replace(
        import_config,
        files=rename_tables(side_roles | import_config.files),
        joins=rename_tables(import_config.joins),
        roles={
            (new_name, column_name): role
            for new_name, previous_name in previous_names.items()
            for (table_name, column_name), role in import_config.roles.items()
            if table_name == previous_name
        },
        value=import_config.value if resolved_config.value == VALUE_FROM_COLUMNS else resolved_config.value,
        by=resolved_config.by,
        period=resolved_config.period,
        absent=resolved_config.absent,
        end=None,
    )


def _match_previous_tables(dataset: Dataset, source: SourceTables) -> dict[str, str | None]:
    """Map each table name in ``source`` to the table of ``dataset`` with the same name or signature, or None."""
    previous_name_by_signature = {
        signature: name
        for name, signature in dataset.table_signatures.items()
        if dataset.import_config.files.get(name) is not FileRole.IGNORED
    }
    return {
        name: name if name in dataset.table_signatures else previous_name_by_signature.get(signature)
        for name, signature in compute_table_signatures(source.tables, {}).items()
    }
