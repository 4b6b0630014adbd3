"""The first loading stage: assigns each source table a role and prepares it for parsing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from core.common import keywords
from core.common.notices import InputError, Notice, format_list, quote_text
from core.ingestion.config import FileRole, ImportConfig
from core.ingestion.inference.file_roles import find_copies, infer_file_roles
from core.ingestion.readers.source import SourceTables
from core.ingestion.reshaping.numbered_periods import convert_numbered_periods, date_fiscal_labels
from core.ingestion.reshaping.sales import build_invalid_date_notice, find_invalid_date_rows
from core.ingestion.reshaping.stacking import stack_tables
from core.ingestion.reshaping.updates import UpdateOrder
from core.ingestion.reshaping.wide_tables import find_period_columns
from core.ingestion.tables.table import Table


@dataclass(frozen=True, eq=False)
class InputTables:
    tables: dict[str, Table]
    # The stacked files of rows to forecast, and the stacked submission templates.
    future_table: Table | None
    template_table: Table | None
    # Its ``files`` has a role for every table.
    import_config: ImportConfig
    update_order: UpdateOrder
    notices: tuple[Notice, ...]
    # By file and column. The tables add to it when they parse numbers, so read it after the last join.
    skipped_cell_notices: dict[tuple[str, str], Notice]


def prepare_input_tables(
    source: SourceTables, import_config: ImportConfig, on_inference: Callable[[ImportConfig], None]
) -> InputTables:
    """``on_inference`` receives ``import_config`` with the file roles as soon as they are inferred."""
    _validate_file_names(source.tables, import_config)
    tables, fiscal_notices = date_fiscal_labels(source.tables, import_config.first_date)
    tables = _convert_undated_tables(tables, import_config)
    skipped_cell_notices: dict[tuple[str, str], Notice] = {}
    if import_config.unreadable == "skip":
        tables = {
            name: replace(table, skipped_cell_notices=skipped_cell_notices) for name, table in tables.items()
        }
    table_notices = [notice for table in tables.values() for notice in table.notices]

    file_roles = infer_file_roles(tables, import_config.files, import_config.date, import_config.value)
    import_config = replace(import_config, files=file_roles)
    on_inference(import_config)
    causes = {
        name: f": it is a copy of {original}" for name, original in find_copies(list(tables.values())).items()
    }
    ignored_file_notices = [
        Notice("ignored_file", f"{name} is not used{causes.get(name, '')}.")
        for name in import_config.list_files_with_role(FileRole.IGNORED)
    ]
    tables, invalid_date_notices = _drop_invalid_date_rows(tables, import_config)
    return InputTables(
        tables=tables,
        future_table=_stack_tables_with_role(tables, import_config, FileRole.FUTURE),
        template_table=_stack_tables_with_role(tables, import_config, FileRole.TEMPLATE),
        import_config=import_config,
        update_order=UpdateOrder(import_config.updates, source.paths),
        notices=(
            *source.notices,
            *table_notices,
            *fiscal_notices,
            *ignored_file_notices,
            *invalid_date_notices,
        ),
        skipped_cell_notices=skipped_cell_notices,
    )


def _validate_file_names(tables: dict[str, Table], import_config: ImportConfig) -> None:
    role_file_names = (file_name for file_name, _ in import_config.roles)
    configured_names = {*import_config.files, *import_config.joins, *role_file_names}
    if unknown_names := configured_names - tables.keys():
        raise InputError(
            f"There is no file {quote_text(min(unknown_names))}. The files are: {format_list(tables, 12)}."
        )


def _convert_undated_tables(tables: dict[str, Table], import_config: ImportConfig) -> dict[str, Table]:
    """If no table has dates, convert numbered periods to dates in every table not named as a template."""
    if any(table.date_column or find_period_columns(table, ()) for table in tables.values()):
        return tables
    return tables | {
        name: convert_numbered_periods(table, import_config)
        for name, table in tables.items()
        if not keywords.contains_keyword(name, keywords.TEMPLATE_KEYWORDS)
    }


def _drop_invalid_date_rows(
    tables: dict[str, Table], import_config: ImportConfig
) -> tuple[dict[str, Table], list[Notice]]:
    """Drop rows with invalid dates from the side and holiday tables that skip unreadable cells."""
    cleaned_tables = dict(tables)
    notices = []
    for role in (FileRole.SIDE, FileRole.HOLIDAYS):
        for name in import_config.list_files_with_role(role):
            table = tables[name]
            if table.skipped_cell_notices is None or not table.date_column:
                continue
            invalid_mask = find_invalid_date_rows(table, table.date_column.name)
            if invalid_mask.any():
                notices.append(build_invalid_date_notice(table, table.date_column.name, invalid_mask))
                cleaned_tables[table.name] = table.select_rows(~invalid_mask)
    return cleaned_tables, notices


def _stack_tables_with_role(
    tables: dict[str, Table], import_config: ImportConfig, role: FileRole
) -> Table | None:
    names = import_config.list_files_with_role(role)
    return stack_tables([tables[name] for name in names]) if names else None
