"""Any sequence of worksheet edits keeps the totals, and equals the same overrides applied one by one."""

from dataclasses import replace

import numpy as np
import pytest

from core.common.notices import InputError
from core.pipeline.planning_config import Measure
from core.planning import worksheet_edits
from core.planning.plan import build_plan
from core.planning.query import PlanLine, query_plan
from core.planning.worksheet import build_worksheet
from core.planning.worksheet_edits import CellBlock
from core.timeseries.calendar import Period
from tests.helpers import (
    build_cartesian_product,
    build_plan_from_directory,
    generate_iso_dates,
    write_csv_files,
)


@pytest.fixture(
    scope="module", params=[("MS", 30, Period.MONTH), ("7D", 110, Period.WEEK), ("7D", 110, Period.MONTH)]
)
def plan_and_period(request, tmp_path_factory):
    frequency, count, period = request.param
    rows = build_cartesian_product(
        shop=["N", "S", "W"], item=["Tea", "Jam"], date=generate_iso_dates("2024-01-01", count, frequency)
    )
    rows = rows.assign(
        units=np.random.default_rng(0).integers(50, 90, len(rows)), price=rows.item.map({"Tea": 2, "Jam": 5})
    )
    return build_plan_from_directory(
        write_csv_files(tmp_path_factory.mktemp("sales"), sales=rows), horizon=count // 4
    ), period


def apply_random_edit(sheet, random):
    nodes = sheet.list_nodes(set(range(4)), "", None, None)
    first_row, last_row = np.sort(random.integers(len(nodes), size=2))
    future_columns = np.flatnonzero(sheet.is_future)
    columns = worksheet_edits.select_like_columns(
        sheet, future_columns[random.integers(len(future_columns)) :][: random.integers(1, 5)]
    )
    nodes = nodes[first_row : last_row + 1]
    block = CellBlock(sheet, nodes, [PlanLine.FINAL] * len(nodes), columns)
    operation = random.choice(["paste", "fill", "set", "add", "percent", "lock", "unlock", "reset"]).item()
    if operation == "paste":
        overrides = worksheet_edits.set_cells(
            block, block.get_values() * random.uniform(0.8, 1.4, block.editable_mask.shape), ""
        )
    elif operation == "fill":
        overrides = worksheet_edits.fill_cells(block, random.integers(2), "")
    else:
        overrides = worksheet_edits.change_cells(block, operation, 3000 if operation == "set" else 20, "")
    return sheet.plan.apply_validated_config(sheet.plan.plan_config.add_overrides(*overrides))


@pytest.mark.parametrize(("seed", "measure"), list(enumerate([Measure.UNITS, Measure.REVENUE] * 2)))
def test_random_edits_keep_totals_and_undo_exactly(plan_and_period, seed, measure):
    plan, period = plan_and_period
    random = np.random.default_rng(seed)
    history, sheet = [], None
    for _ in range(15):
        history.append((plan.plan_config, plan.values.copy()))
        sheet = build_worksheet(plan, ("shop",), period, measure, sheet)
        values = sheet.get_values(PlanLine.FINAL, np.arange(10))
        np.testing.assert_allclose(
            [values[1:4].sum(axis=0), values[4:].sum(axis=0)], values[[0, 0]], atol=1e-4
        )
        for index, ranges in enumerate(sheet.columns.range_sets):
            expected = query_plan(plan, None, ranges, [PlanLine.FINAL], measure)[PlanLine.FINAL]
            np.testing.assert_allclose(values[4:, sheet.columns.set_indices == index], expected, atol=1e-4)
        try:
            plan = apply_random_edit(sheet, random)
        except InputError:
            np.testing.assert_array_equal(plan.values, history[-1][1])
    assert plan.plan_config.overrides
    # Distinct reasons prevent both batching and the reuse of an earlier forecast.
    separate = tuple(
        replace(override, reason=str(index)) for index, override in enumerate(plan.plan_config.overrides)
    )
    np.testing.assert_allclose(
        build_plan(plan.result, replace(plan.plan_config, overrides=separate)).values, plan.values, atol=1e-7
    )
    for plan_config, values in reversed(history):
        plan = plan.apply_config(plan_config)
        np.testing.assert_array_equal(plan.values, values)


def test_percentage_on_a_total_and_its_parts_applies_once(plan_and_period):
    plan, period = plan_and_period
    sheet = build_worksheet(plan, ("shop",), period, Measure.UNITS)
    columns = np.flatnonzero(sheet.columns.set_indices == 0)[-1:]
    block = CellBlock(sheet, np.array([0, 1, 4, 5]), [PlanLine.FINAL] * 4, columns)
    plan = plan.apply_config(
        plan.plan_config.add_overrides(*worksheet_edits.change_cells(block, "percent", 10, ""))
    )
    changed_block = replace(block, sheet=build_worksheet(plan, ("shop",), period, Measure.UNITS, sheet))
    np.testing.assert_allclose(changed_block.get_values(), 1.1 * block.get_values())
