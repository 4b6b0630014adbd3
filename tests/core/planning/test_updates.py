"""An update changes a closed period only if the new files restate it and the user agrees."""

import numpy as np
import pandas as pd
import pytest

from core.common.progress import Progress
from core.pipeline.planning_config import Measure
from core.planning.actuals import Actuals
from core.planning.unit_prices import Valuation
from core.services.datasets import load_dataset
from core.services.projects import list_updates, prepare_update, update_project
from core.storage.project_file import ProjectState, open_project, save_project
from tests.helpers import (
    build_plan_from_directory,
    build_project_state,
    generate_iso_dates,
    generate_region_sales,
    run_seasonal_naive,
    write_csv_files,
)


def write_export(directory, **files):
    directory.mkdir(parents=True)
    return write_csv_files(directory, **files)


def create_project(directory, import_options=None, **files):
    return build_project_state(
        build_plan_from_directory(write_export(directory, **files), **import_options or {})
    )


def list_possible_updates(state, directory, **files):
    config, source = prepare_update(state, [write_export(directory, **files)], Progress())
    return list_updates(state, config, load_dataset(config, Progress(), source), Progress())


def apply_update(state, update, directory):
    """Return the project as it is after saving and reopening."""
    state = update_project(state, update)
    state = ProjectState(state.config, state.plan_config, state.dataset, run_seasonal_naive(state.dataset))
    return open_project(save_project(state, directory / "project.shelfcast", Progress()), Progress())


def sum_by_period(state, measure=Measure.UNITS):
    actuals = Actuals(Valuation.build_from_config(state.dataset, state.plan_config.finance))
    panel = state.dataset.panel
    return np.nansum(
        actuals.sum_by_series(measure, np.arange(panel.series_count), panel.history_edges), axis=0
    )


@pytest.mark.parametrize(("seed", "overlap"), [(0, 0), (1, 2), (2, 15)])
def test_three_updates_with_a_price_file_leave_closed_months_unchanged(tmp_path, seed, overlap):
    random = np.random.default_rng(seed)
    rows = generate_region_sales(month_count=27).drop(columns="sales")
    sales = rows.assign(units=random.uniform(100, 900, len(rows)).round(3))
    prices = rows.assign(price=random.uniform(10, 20, len(rows)).round(4))
    expected = (sales.units * prices.price).groupby(rows.month).sum()
    state = create_project(tmp_path / "24/export", {"value": "units"}, sales=sales[:48], prices=prices[:48])
    for month in (25, 26, 27):
        new_rows = slice(2 * (month - 1 - overlap), 2 * month)
        directory = tmp_path / f"{month}/export"
        updates = list_possible_updates(state, directory, sales=sales[new_rows], prices=prices[new_rows])
        assert list(updates) == ["replace"]
        assert updates["replace"].restated_figures.empty
        state = apply_update(state, updates["replace"], tmp_path)
        np.testing.assert_allclose(sum_by_period(state, Measure.REVENUE), expected[:month], rtol=1e-12)


@pytest.mark.parametrize(("policy", "expected_december"), [("replace", 540), ("add", 1540), ("keep", 1500)])
def test_late_row_is_applied_as_the_user_decides_and_stays_so(tmp_path, policy, expected_december):
    state = create_project(tmp_path / "a", sales=generate_region_sales())
    late_row = generate_region_sales(40, start="2025-12-01", month_count=1)[:1]
    january = generate_region_sales(start="2026-01-01", month_count=1)
    updates = list_possible_updates(state, tmp_path / "b", january=pd.concat([late_row, january]))
    assert updates["replace"].restated_figures.to_numpy().tolist() == [
        ["North", "2025-12-01 to 2025-12-31", "Sales", 1000, 40]
    ]
    state = apply_update(state, updates[policy], tmp_path)
    february = generate_region_sales(start="2026-02-01", month_count=1)
    state = apply_update(
        state, list_possible_updates(state, tmp_path / "c", february=february)["replace"], tmp_path
    )
    assert sum_by_period(state)[-3:].tolist() == [expected_december, 1500, 1500]


def test_whole_history_with_a_restated_month_can_keep_the_old_figure(tmp_path):
    state = create_project(tmp_path / "a", sales=generate_region_sales())
    sales = generate_region_sales(month_count=25)
    sales.loc[4, "sales"] = 900
    updates = list_possible_updates(state, tmp_path / "b", sales=sales)
    totals = {policy: sum_by_period(apply_update(state, updates[policy], tmp_path))[2] for policy in updates}
    assert (totals["replace"], totals["keep"]) == (1400, 1500)


def test_late_order_line_in_an_overlapping_export_is_added_once(tmp_path):
    dates = np.repeat(generate_iso_dates("2024-01-01", 130), 25)
    lines = pd.DataFrame({"order": np.arange(len(dates)) + 5000, "date": dates, "quantity": 2})
    lines["quantity"] = np.random.default_rng(0).integers(1, 9, len(lines))
    state = create_project(tmp_path / "a", orders=lines[:3000])
    late_line = pd.DataFrame({"order": [9999], "date": ["2024-04-10"], "quantity": [77]})
    updates = list_possible_updates(state, tmp_path / "b", latest=pd.concat([late_line, lines[2900:]]))
    assert sum_by_period(apply_update(state, updates["add"], tmp_path)).sum() == lines.quantity.sum() + 77


def test_new_price_list_applies_only_from_the_update_onward(tmp_path):
    sales = generate_region_sales(month_count=25).rename(columns={"sales": "units"})
    regions = pd.DataFrame({"region": ["North", "South"], "price": [2.0, 4.0]})
    state = create_project(tmp_path / "a", sales=sales[:48], regions=regions)
    updates = list_possible_updates(
        state, tmp_path / "b", sales=sales[48:], regions=regions.assign(price=[3.0, 4.0])
    )
    assert updates["replace"].restated_figures.empty
    state = apply_update(state, updates["replace"], tmp_path)
    assert sum_by_period(state, Measure.REVENUE)[-2:].tolist() == [4000, 5000]


def test_price_files_for_consecutive_years_are_stacked(tmp_path):
    sales = generate_region_sales().rename(columns={"sales": "units"})
    prices = sales.drop(columns="units").assign(price=np.repeat([2.5, 3.5], 24))
    state = create_project(tmp_path / "a", sales=sales, prices_2024=prices[:24], prices_2025=prices[24:])
    assert sum_by_period(state, Measure.REVENUE).tolist() == [3750] * 12 + [5250] * 12


def test_regular_seller_that_an_update_omits_is_unrecorded(tmp_path):
    state = create_project(tmp_path / "a", sales=generate_region_sales())
    january = generate_region_sales(start="2026-01-01", month_count=1)
    updates = list_possible_updates(state, tmp_path / "b", sales=january[january.region == "North"])
    dataset = apply_update(state, updates["replace"], tmp_path).dataset
    np.testing.assert_array_equal(dataset.panel.values[:, -1], [1000, np.nan])
    assert any("no rows for South" in notice.message for notice in dataset.notices)


def test_row_that_an_overlapping_export_no_longer_has_is_a_restatement(tmp_path):
    sales = pd.DataFrame({"date": generate_iso_dates("2025-01-01", 120), "sales": 10})
    state = create_project(tmp_path / "a", sales=sales[:90])
    updates = list_possible_updates(state, tmp_path / "b", sales=sales[59:].drop(70))
    assert updates["replace"].restated_figures[["Old", "New"]].to_numpy().tolist() == [[310, 300]]


def test_wide_update_with_one_month_is_appended(tmp_path):
    months = pd.date_range("2024-01", periods=19, freq="MS").strftime("%b %Y")
    sales = pd.DataFrame(
        {"region": ["North", "South"]} | {month: [20 + index, 7] for index, month in enumerate(months)}
    )
    state = create_project(tmp_path / "a", sales=sales.iloc[:, :-1])
    updates = list_possible_updates(state, tmp_path / "b", sales=sales.iloc[:, [0, -1]])
    np.testing.assert_array_equal(
        sum_by_period(apply_update(state, updates["replace"], tmp_path)), np.arange(27, 46)
    )
