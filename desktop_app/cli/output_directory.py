"""Keeps the files of an earlier run in ``--out`` from being lost, or from going stale beside a new forecast."""

from pathlib import Path

from core.common.notices import InputError
from core.ingestion.dataset import Dataset
from core.ingestion.reshaping.filters import digest_values
from core.pipeline.config import PROJECT_SUFFIX
from core.pipeline.planning_config import FinanceConfig
from core.replenishment.inputs import has_stock
from core.reporting.tables import FORECAST_FILE_NAME, ORDERS_FILE_NAME, SUBMISSION_FILE_NAME
from core.storage.project_file import is_project_file, read_dataset, read_plan_config
from desktop_app.exports import ORDERS_WORKBOOK_FILE_NAME, PDF_FILE_NAME, WORKBOOK_FILE_NAME

PROJECT_FILE_NAME = f"project{PROJECT_SUFFIX}"


def list_report_names(directory: Path, is_requested: bool) -> list[str]:
    """Return the reports to write: both if they are requested, and otherwise those of an earlier run."""
    has_earlier_run = any((directory / name).exists() for name in (PROJECT_FILE_NAME, FORECAST_FILE_NAME))
    names = (WORKBOOK_FILE_NAME, PDF_FILE_NAME)
    return [name for name in names if is_requested or (has_earlier_run and (directory / name).exists())]


def find_stale_paths(directory: Path, new_names: list[str], input_paths: list[Path]) -> list[Path]:
    """Return the submission and the orders that an earlier run wrote, and that are not among ``new_names``."""
    project_path = directory / PROJECT_FILE_NAME
    paths = [
        path
        for name in (SUBMISSION_FILE_NAME, ORDERS_FILE_NAME, ORDERS_WORKBOOK_FILE_NAME)
        if name not in new_names
        and (path := directory / name).exists()
        and not any(source.exists() and source.samefile(path) for source in input_paths)
    ]
    if not (paths and project_path.exists()):
        return []
    dataset = read_dataset(project_path)
    had_orders = has_stock(dataset, read_plan_config(project_path).orders)
    return [
        path for path in paths if (dataset.submission if path.name == SUBMISSION_FILE_NAME else had_orders)
    ]


def validate_project_overwrite(directory: Path, input_paths: list[Path]) -> None:
    """Raise ``InputError`` if replacing the project in ``directory`` would lose entries of its audit log."""
    project_path = directory / PROJECT_FILE_NAME
    if not _is_other_project(project_path, input_paths):
        return
    existing_log = read_plan_config(project_path).audit_log
    input_log = read_plan_config(input_paths[0]).audit_log if is_project_file(input_paths[0]) else ()
    if existing_log != input_log[: len(existing_log)]:
        raise _build_overwrite_error("a planner's work", project_path)


def find_earlier_finance(directory: Path, input_paths: list[Path], dataset: Dataset) -> FinanceConfig | None:
    """Return the finance settings of the project in ``directory``, if it has a budget that this run would lose.

    Raises ``InputError`` if that project is about other data, which the budget does not describe.
    """
    project_path = directory / PROJECT_FILE_NAME
    if not _is_other_project(project_path, input_paths):
        return None
    finance = read_plan_config(project_path).finance
    if not finance.budget:
        return None
    if _describe_scope(read_dataset(project_path)) != _describe_scope(dataset):
        raise _build_overwrite_error("a budget for other data", project_path)
    return finance


def _describe_scope(dataset: Dataset) -> tuple[object, ...]:
    options = dataset.import_config
    excluded = {name: sorted(digest_values(values)) for name, values in options.excluded.items()}
    return options.date, options.value, options.by, options.filters, excluded


def _is_other_project(project_path: Path, input_paths: list[Path]) -> bool:
    return project_path.exists() and not any(
        path.exists() and path.samefile(project_path) for path in input_paths
    )


def _build_overwrite_error(content: str, project_path: Path) -> InputError:
    return InputError(
        f"it contains {content}, which this run would overwrite. Choose another --out or, to update "
        "this project, pass it as the PATH with --update.",
        str(project_path),
    )
