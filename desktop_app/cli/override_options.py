"""The options that apply a file of edited numbers to the plan."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from core.common.notices import InputError
from core.common.progress import Progress
from core.planning.plan import Plan
from core.planning.sales_input import CHANGE, read_sales_input

MAX_LISTED_CELLS = 10


def add_override_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overrides", type=Path, metavar="FILE", help="a table of numbers to set in the plan"
    )
    parser.add_argument(
        "--conflicts",
        choices=["file", "plan"],
        help="whose number counts where both have changed; unmatched rows are then left out",
    )


def apply_sales_input(plan: Plan, options: argparse.Namespace, progress: Progress) -> Plan:
    parse_options = plan.result.config.parse_options
    parse_options = replace(
        parse_options,
        decimal=options.decimal or parse_options.decimal,
        date_order=options.date_order or parse_options.date_order,
    )
    sales_input = read_sales_input(options.overrides, plan, parse_options, progress)
    problems = sales_input.preview[sales_input.preview["State"] != CHANGE]
    if len(problems) and not options.conflicts:
        table = problems[:MAX_LISTED_CELLS].to_string(index=False, float_format="{:,.2f}".format, na_rep="")
        raise InputError(
            f"{sales_input.describe_contents()} Nothing was changed.\n{table}\nCorrect the file, or apply the rest "
            "with --conflicts file or --conflicts plan, which says whose number counts in a conflict."
        )
    plan = plan.apply_validated_config(
        sales_input.build_plan_config(plan.plan_config, options.conflicts == "file")
    )
    print(f"Note: {sales_input.describe_contents()}", file=sys.stderr)
    return plan
