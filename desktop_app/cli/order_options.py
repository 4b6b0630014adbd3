"""The options that turn a forecast into orders."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.config import FileRole, InventoryField
from core.ingestion.inventory.reader import UNUSED_INVENTORY_CAUSE
from core.pipeline.config import ForecastConfig
from core.pipeline.order_settings import OrderConfig
from core.replenishment.editing import (
    add_inventory_tables,
    apply_settings,
    parse_setting,
    read_inventory_file,
)
from core.replenishment.inputs import DEFAULT_SERVICE_LEVEL, ItemParameters, has_stock
from core.storage.project_file import ProjectState

Field = InventoryField
ROLES_BY_OPTION = {
    "stock": FileRole.STOCK,
    "open_orders": FileRole.OPEN_ORDERS,
    "item_parameters": FileRole.ITEM_PARAMETERS,
}
HELP_BY_FIELD = {
    Field.LEAD_TIME: 'in periods, or with a unit, such as "10 days"',
    Field.REVIEW_PERIOD: "the time between orders; one period by default",
    Field.HOLDING_COST: "per unit and period",
    Field.SHORTAGE_COST: "per unit short",
    Field.SERVICE_LEVEL: "in place of the two costs; 0.95 by default",
}


def build_order_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = parser.add_argument_group(
        "orders", "The numbers apply to the items to which no file gives their own."
    )
    for name, role in ROLES_BY_OPTION.items():
        group.add_argument(_format_flag(name), type=Path, metavar="FILE", help=f"a table of {role.label}")
    for field, help_text in HELP_BY_FIELD.items():
        group.add_argument(_format_flag(field), metavar="N", help=help_text)
    group.add_argument(
        "--service-type",
        choices=("cycle", "fill"),
        help="whether the service level is the share of review periods without a shortage (the default), or the "
        "fill rate, which is the share of demand met from stock",
    )
    group.add_argument(
        "--shortages", choices=("lost", "backorder"), help="what becomes of demand that is not met"
    )
    return parser


def list_order_paths(options: argparse.Namespace) -> dict[FileRole, Path]:
    return {role: path for name, role in ROLES_BY_OPTION.items() if (path := getattr(options, name, None))}


def assign_order_file_roles(config: ForecastConfig, options: argparse.Namespace) -> ForecastConfig:
    """A file that an option names may also lie in the input directory, where it must not be taken for sales."""
    directories = {path.resolve() for path in config.paths}
    roles = {
        path.name: FileRole.IGNORED
        for role, path in list_order_paths(options).items()
        if role is not FileRole.ITEM_PARAMETERS
        and path.suffix.lower() == ".csv"
        and path.exists()
        and path.resolve().parent in directories
    }
    import_config = config.import_config
    return replace(config, import_config=replace(import_config, files=roles | import_config.files))


def apply_order_options(state: ProjectState, options: argparse.Namespace, progress: Progress) -> OrderConfig:
    config, dataset = state.plan_config.orders, state.dataset
    parse_options = state.config.parse_options
    parse_options = replace(
        parse_options,
        decimal=options.decimal or parse_options.decimal,
        date_order=options.date_order or parse_options.date_order,
    )
    if options.inventory_column:
        columns = dataset.import_config.inventory_columns | dict(options.inventory_column)
        dataset = replace(dataset, import_config=replace(dataset.import_config, inventory_columns=columns))
    for role, path in list_order_paths(options).items():
        config = add_inventory_tables(
            config, read_inventory_file(path, role, dataset, parse_options, progress)
        )
    texts = {field: text for field in HELP_BY_FIELD if (text := getattr(options, field)) is not None}
    cost_count = len(texts.keys() & {Field.HOLDING_COST, Field.SHORTAGE_COST})
    if cost_count and (Field.SERVICE_LEVEL in texts or options.service_type):
        raise InputError("Give either --service-level, or --holding-cost and --shortage-cost, but not both.")
    if options.service_type:
        field = Field.FILL_RATE if options.service_type == "fill" else Field.SERVICE_LEVEL
        texts[field] = texts.pop(Field.SERVICE_LEVEL, str(DEFAULT_SERVICE_LEVEL))
    config = apply_settings(
        config, [parse_setting((), field, text, dataset.panel.period) for field, text in texts.items()]
    )
    if options.shortages:
        config = replace(config, has_backorders=options.shortages == "backorder")
    if config == state.plan_config.orders:
        return state.plan_config.orders
    if not has_stock(dataset, config):
        causes = (notice.message for notice in dataset.notices if notice.cause == UNUSED_INVENTORY_CAUSE)
        raise InputError(" ".join(["Orders need the stock on hand. Give it with --stock FILE.", *causes]))
    parameters = ItemParameters(dataset.panel, dataset, config)
    if np.isnan(parameters[Field.LEAD_TIME]).all():
        raise InputError("Orders need a lead time. Give it with --lead-time N, or in --item-parameters FILE.")
    if cost_count == 1 and np.isnan(parameters[Field.HOLDING_COST] + parameters[Field.SHORTAGE_COST]).all():
        raise InputError("--holding-cost and --shortage-cost must be given together.")
    return config


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
