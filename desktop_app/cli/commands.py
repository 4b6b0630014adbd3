"""The ``inspect``, ``run`` and ``download-model`` subcommands."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from core.common.atomic_write import FileWriter, validate_output_paths, write_files_atomically
from core.common.interrupts import cancel_on_interrupt
from core.common.memory import OUT_OF_MEMORY_MESSAGE, MemoryLimitExceeded
from core.common.notices import InputError, format_count
from core.common.progress import Progress
from core.ingestion.config import RestatementPolicy
from core.ingestion.dataset import Dataset
from core.models.pretrained.installation import (
    WEIGHTS_FILE_NAME,
    find_intact_model_file,
    install_from_directory,
)
from core.pipeline.order_settings import OrderConfig
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.planning.budget_file import BudgetOptions, read_budget
from core.planning.plan import Plan, build_plan
from core.planning.quantile_parser import parse_probabilities
from core.replenishment.inputs import has_stock
from core.replenishment.orders import compute_order_plan, count_required_periods
from core.replenishment.updates import extend_horizon
from core.reporting.dataset_description import summarize_dataset
from core.reporting.order_tables import describe_orders, describe_targets
from core.reporting.summaries import collect_result_notices, describe_model
from core.reporting.tables import (
    FORECAST_FILE_NAME,
    LEADERBOARD_FILE_NAME,
    ORDERS_FILE_NAME,
    SUBMISSION_FILE_NAME,
    TOTALS_FILE_NAME,
    get_table_builders,
)
from core.services.datasets import load_dataset
from core.services.forecasting import ForecastService, is_result_current
from core.services.projects import (
    POLICY_LABELS,
    Update,
    list_updates,
    prepare_update,
    select_distinct_updates,
    update_project,
)
from core.storage.project_file import (
    ProjectState,
    is_project_file,
    open_project,
    write_project,
)
from desktop_app.cli.finance_options import apply_finance_options, build_finance_parser
from desktop_app.cli.input_options import build_config_from_options, build_input_parser
from desktop_app.cli.model_options import apply_model_options, apply_tuning_options, build_model_parser
from desktop_app.cli.order_options import (
    apply_order_options,
    assign_order_file_roles,
    build_order_parser,
    list_order_paths,
)
from desktop_app.cli.output_directory import (
    PROJECT_FILE_NAME,
    find_earlier_finance,
    find_stale_paths,
    list_report_names,
    validate_project_overwrite,
)
from desktop_app.cli.override_options import add_override_options, apply_sales_input
from desktop_app.exports import ORDERS_WORKBOOK_FILE_NAME, create_export_writer
from desktop_app.model_download import DOWNLOAD_SIZE_TEXT, download_model
from desktop_app.system import start_headless_qt

EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130
MAX_LISTED_RESTATEMENTS = 10


def run_command(arguments: Sequence[str]) -> int:
    """Run the subcommand that ``arguments`` names, and return the exit code."""
    options = _build_command_parser().parse_args(arguments)
    # Failed models are reported as notices, so by default their tracebacks are kept off standard error.
    log_handler = logging.StreamHandler() if options.verbose else logging.NullHandler()
    logging.getLogger("core").addHandler(log_handler)
    try:
        options.command(options)
    except InputError as error:
        print(f"shelfcast: {error}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except MemoryError, MemoryLimitExceeded:
        print(f"shelfcast: {OUT_OF_MEMORY_MESSAGE}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    finally:
        logging.getLogger("core").removeHandler(log_handler)
    return 0


def _run_inspect_command(options: argparse.Namespace) -> None:
    with _show_progress_bar() as progress:
        dataset = _load_project_state(options, progress).dataset
    print(json.dumps(summarize_dataset(dataset), indent=2))


def _run_forecast_command(options: argparse.Namespace) -> None:
    validate_project_overwrite(options.out, options.paths)
    _validate_outputs(options, dataset=None)
    # The reference keeps the QApplication alive until the PDF is written.
    _application = (
        start_headless_qt() if list_report_names(options.out, options.report) or options.logo else None
    )
    with _show_progress_bar() as progress:
        state = _load_project_state(options, progress.create_subtask(0, 0.1))
        if options.update:
            state = _update_project_state(state, options, progress.create_subtask(0.1, 0.15))
        state = _prepare_orders(state, options, progress.create_silent_subtask())
        # The quality checks run now, so that their memory is not added to that of the fitted models.
        state = replace(state, dataset=state.dataset.drop_provenance())
        _validate_outputs(options, state.dataset)
        has_budget = options.budget_file or state.plan_config.finance.budget
        if not has_budget and (finance := find_earlier_finance(options.out, options.paths, state.dataset)):
            state = replace(state, plan_config=replace(state.plan_config, finance=finance))
            print(
                f"Note: The budget and finance settings already in {options.out} are kept.", file=sys.stderr
            )
        plan = _compute_plan(state, options, progress.create_subtask(0.15, 0.9))
        if options.overrides:
            plan = apply_sales_input(plan, options, progress.create_silent_subtask())
        state = ProjectState(plan.result.config, plan.plan_config, state.dataset, plan.result)
        written_paths = _write_outputs(state, plan, options, progress)
    for message in _collect_notice_messages(state.dataset, plan, is_update=bool(options.update)):
        print(f"Note: {message}", file=sys.stderr)
    _print_result_summary(plan.result)
    if has_stock(state.dataset, plan.plan_config.orders):
        orders = compute_order_plan(plan)
        for notice in orders.notices:
            if notice not in state.dataset.notices:
                print(f"Note: {notice.message}", file=sys.stderr)
        print(describe_orders(orders), describe_targets(orders))
    for path in written_paths:
        print(f"Wrote {path}")


def _run_download_command(options: argparse.Namespace) -> None:
    with _show_progress_bar() as progress:
        if options.source_directory:
            path = install_from_directory(options.source_directory, progress)
        else:
            path = find_intact_model_file() or download_model(progress)
    print(f"Chronos-2 is installed at {path}")


def _load_project_state(options: argparse.Namespace, progress: Progress) -> ProjectState:
    """Open the project in ``options.paths``, or load those paths as the data of a new project."""
    if not any(map(is_project_file, options.paths)):
        config = assign_order_file_roles(build_config_from_options(options), options)
        return ProjectState(config, PlanConfig(), load_dataset(config, progress))
    input_defaults = vars(build_input_parser().parse_args([]))
    if getattr(options, "overrides", None) or list_order_paths(options):
        # These then describe that file.
        del input_defaults["decimal"], input_defaults["date_order"], input_defaults["inventory_column"]
    has_input_options = any(getattr(options, name) != default for name, default in input_defaults.items())
    if len(options.paths) > 1 or has_input_options:
        raise InputError(
            "A project contains its own data, so it accepts no other PATH and no import option. "
            "To load new data into it, use --update."
        )
    return open_project(options.paths[0], progress)


def _update_project_state(
    state: ProjectState, options: argparse.Namespace, progress: Progress
) -> ProjectState:
    if not state.result:
        raise InputError("--update requires PATH to be a project that has a forecast.")
    config, source = prepare_update(state, options.update, progress.create_subtask(0, 0.5))
    dataset = load_dataset(config, progress.create_subtask(0.5, 0.7), source)
    updates = list_updates(state, config, dataset, progress.create_subtask(0.7, 1))
    if updates["replace"].restated_figures.empty:
        return update_project(state, updates["replace"])
    if options.restated not in updates:
        raise _build_restatement_error(select_distinct_updates(updates), options.update[0].name)
    print(f"Note: {updates[options.restated].describe_changes()}", file=sys.stderr)
    return update_project(state, updates[options.restated])


def _prepare_orders(state: ProjectState, options: argparse.Namespace, progress: Progress) -> ProjectState:
    """Apply the order options. If they need a longer horizon, a saved forecast is dropped."""
    orders = apply_order_options(state, options, progress)
    state = replace(state, plan_config=replace(state.plan_config, orders=orders))
    horizon = count_required_periods(state.dataset, orders)
    if horizon <= state.dataset.panel.horizon:
        return state
    if is_project_file(options.paths[0]):
        return replace(state, dataset=extend_horizon(state.dataset, orders), result=None)
    config = replace(state.config, import_config=replace(state.config.import_config, horizon=horizon))
    return replace(state, config=config, dataset=load_dataset(config, progress))


def _build_restatement_error(updates: dict[RestatementPolicy, Update], file_name: str) -> InputError:
    figures = updates["replace"].restated_figures[:MAX_LISTED_RESTATEMENTS]
    choices = "".join(
        f"\n  --restated {policy}  ({POLICY_LABELS[policy]}. {update.describe_changes()})"
        for policy, update in updates.items()
    )
    table = figures.to_string(index=False, float_format="{:,.2f}".format)
    return InputError(
        f"the new files change closed periods.\n{table}\nChoose what to do:{choices}", file_name
    )


def _compute_plan(state: ProjectState, options: argparse.Namespace, progress: Progress) -> Plan:
    """Apply ``options`` to ``state``. A saved forecast is reused unless its settings change or are tuned."""
    config = apply_model_options(state.config, options)
    finance = apply_finance_options(state.plan_config.finance, state.dataset, options)
    if options.budget_file:
        budget_progress = progress.create_silent_subtask()
        budget_options = BudgetOptions(options.budget_version, options.budget_in)
        budget = read_budget(
            options.budget_file, state.dataset, config.parse_options, finance, budget_options, budget_progress
        )
        finance = replace(finance, budget=budget)
    plan_config = replace(state.plan_config, finance=finance)
    if options.quantiles is not None:
        plan_config = replace(plan_config, quantiles=parse_probabilities(options.quantiles))
    if state.result and is_result_current(state.result, config) and not options.tune:
        return build_plan(state.result.select_model(config.selected_model), plan_config)
    service = ForecastService(state.dataset)
    tuning_share = 0.7 if options.tune else 0
    if options.tune:
        config = apply_tuning_options(config, service, options, progress.create_subtask(0, tuning_share))
    result = service.run_forecast(config, progress.create_subtask(tuning_share, 1))
    return build_plan(result, plan_config)


def _write_outputs(
    state: ProjectState, plan: Plan, options: argparse.Namespace, progress: Progress
) -> list[Path]:
    """Write the exports and the project to ``options.out``, within the last tenth of ``progress``."""
    file_names = list(get_table_builders(plan))
    file_names += list_report_names(options.out, options.report)
    if ORDERS_FILE_NAME in file_names and (
        options.report or (options.out / ORDERS_WORKBOOK_FILE_NAME).exists()
    ):
        file_names.append(ORDERS_WORKBOOK_FILE_NAME)
    subtasks = progress.create_subtask(0.9, 1).iter_subtasks([1] * len(file_names))
    writers: dict[Path, FileWriter] = {
        options.out / file_name: create_export_writer(plan, file_name, next(subtasks))
        for file_name in file_names
    }
    writers[options.out / PROJECT_FILE_NAME] = partial(write_project, state, progress.create_silent_subtask())
    stale_paths = find_stale_paths(options.out, file_names, _list_input_paths(options, state.dataset))
    written_paths = write_files_atomically(writers, _list_input_paths(options, state.dataset))
    for stale_path in stale_paths:
        stale_path.unlink(missing_ok=True)
        print(f"Note: Removed {stale_path}, which held the earlier forecast.", file=sys.stderr)
    return written_paths


def _list_input_paths(options: argparse.Namespace, dataset: Dataset) -> list[Path]:
    return [
        *dataset.source_paths,
        *filter(None, [options.budget_file, options.overrides]),
        *list_order_paths(options).values(),
    ]


def _validate_outputs(options: argparse.Namespace, dataset: Dataset | None) -> None:
    """Raise ``InputError`` if ``options.out`` cannot be written. ``dataset`` is None before loading."""
    file_names = [FORECAST_FILE_NAME, TOTALS_FILE_NAME, LEADERBOARD_FILE_NAME, PROJECT_FILE_NAME]
    file_names += list_report_names(options.out, options.report)
    if dataset and dataset.submission:
        file_names.append(SUBMISSION_FILE_NAME)
    if dataset and (options.stock or has_stock(dataset, OrderConfig())):
        file_names.append(ORDERS_FILE_NAME)
    input_paths = _list_input_paths(options, dataset) if dataset else []
    validate_output_paths([options.out / file_name for file_name in file_names], input_paths)


def _collect_notice_messages(dataset: Dataset, plan: Plan, is_update: bool) -> list[str]:
    notices = (*dataset.notices, *dataset.anomaly_notices, *collect_result_notices(plan.result))
    messages = [notice.message for notice in notices]
    if is_update:
        for decision, reason in plan.plan_config.expired_decisions:
            messages.append(f"Not carried forward. {decision}. {reason}")
    messages += [f"Not applied. {decision}. {reason}" for decision, reason in plan.skipped_decisions]
    return messages


def _print_result_summary(result: ForecastResult) -> None:
    if len(result.config.model_specs) > 1:
        # The selected metric may be one of the fixed columns, so duplicates are removed.
        columns = dict.fromkeys(
            [result.backtest.metric.name, "wape", "pinball", "bias", "gain", "seconds", "fell_back"]
        )
        leaderboard = result.backtest.leaderboard[list(columns)]
        print(leaderboard.to_string(float_format="{:,.5g}".format, na_rep="-"))
    panel = result.history
    series_text = format_count(panel.series_count, "series", "series")
    horizon_text = format_count(result.dataset.horizon, panel.period.noun)
    print(f"Forecast {series_text}, {horizon_text} ahead.")
    print(describe_model(result))


@contextmanager
def _show_progress_bar() -> Iterator[Progress]:
    bar_format = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"
    with tqdm(total=100, disable=None, leave=False, bar_format=bar_format) as bar:

        def update_bar(completed_fraction: float, label: str) -> None:
            bar.set_description_str(label, refresh=False)
            bar.update(100 * completed_fraction - bar.n)

        progress = Progress(update_bar)
        with cancel_on_interrupt(progress.cancel_event):
            yield progress


def _build_command_parser() -> argparse.ArgumentParser:
    input_parser = build_input_parser()
    input_parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a folder, files, or a project"
    )
    parser = argparse.ArgumentParser(prog="shelfcast")
    parser.set_defaults(verbose=False)
    subparsers = parser.add_subparsers(required=True)

    inspect_parser = subparsers.add_parser(
        "inspect", parents=[input_parser], description="Prints, as JSON, how the files are understood."
    )
    inspect_parser.set_defaults(command=_run_inspect_command)

    download_parser = subparsers.add_parser(
        "download-model",
        description=f"Installs Chronos-2, by downloading {DOWNLOAD_SIZE_TEXT} from Hugging Face.",
    )
    download_parser.set_defaults(command=_run_download_command)
    download_parser.add_argument(
        "--from",
        dest="source_directory",
        type=Path,
        metavar="DIR",
        help=f"use the {WEIGHTS_FILE_NAME} in this folder, and not the network",
    )

    run_parser = subparsers.add_parser(
        "run",
        parents=[input_parser, build_model_parser(), build_finance_parser(), build_order_parser()],
        description=f"Writes forecast.csv, {PROJECT_FILE_NAME} and, where there is a template, submission.csv.",
    )
    run_parser.set_defaults(command=_run_forecast_command)
    run_parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    run_parser.add_argument("--update", type=Path, nargs="+", metavar="PATH", help="new data for the project")
    add_override_options(run_parser)
    run_parser.add_argument(
        "--restated", choices=list(POLICY_LABELS), help="what to do with new figures for closed periods"
    )
    run_parser.add_argument(
        "--quantiles", metavar="LIST", help="more columns for forecast.csv, such as 0.5,0.9,0.99"
    )
    run_parser.add_argument(
        "--verbose", action="store_true", help="print the traceback of each model that fails"
    )
    return parser
