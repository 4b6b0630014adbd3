from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from core.analysis.analysis_input import AnalysisInput
from core.analysis.hierarchy_tree import build_hierarchy_tree, choose_default_grouping
from core.analysis.overview import compute_sales_and_growth, format_key_metrics
from core.common.progress import Progress
from core.models.baseline.naive import Naive
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import run_pipeline
from core.reporting.tree_metrics import compute_forecast_tree_metrics
from core.timeseries.calendar import Period
from core.timeseries.hierarchy import Selection
from tests.helpers import (
    build_baseline_plan,
    build_cartesian_product,
    generate_iso_dates,
    load_directory,
    make_panel,
    write_csv_files,
)


@pytest.fixture
def panel():
    """Six series. Series n, counted from 1, sells n per month in the first year and n + 1 in the second."""
    values = np.repeat(np.arange(1, 7)[:, None] + np.arange(2), 12, axis=1)
    keys = build_cartesian_product(store=["2", "10", "1"], item=["tea", "jam"])
    return replace(make_panel(values, horizon=3, period=Period.MONTH), keys=keys)


def build_sales_tree(panel, *grouping):
    return build_hierarchy_tree(panel, grouping, partial(compute_sales_and_growth, panel))


def test_list_visible_nodes_with_expanded_groups_lists_sorted_children_after_parent(panel):
    tree = build_sales_tree(panel, "store")
    rows = tree.table.iloc[tree.list_visible_nodes({1, 3}, "Sales", ascending=False)]
    assert rows["Name"].tolist() == ["Total", "store 1", "jam", "tea", "store 10", "store 2", "jam", "tea"]
    assert rows["Sales"].tolist() == [576, 288, 156, 132, 192, 96, 60, 36]
    assert rows["Growth"].iloc[-1] == pytest.approx(100)


def test_list_visible_nodes_by_name_sorts_numbers_numerically(panel):
    tree = build_sales_tree(panel, "store")
    nodes = tree.list_visible_nodes((), "Name", ascending=True)
    assert tree.table["Name"][nodes].tolist() == ["Total", "store 1", "store 2", "store 10"]


def test_search_nodes_with_number_excludes_longer_numbers(panel):
    tree = build_sales_tree(panel, "item")
    nodes = tree.search_nodes("Store 1 TEA", heading=None, ascending=True)
    assert tree.full_names[nodes].tolist() == ["Total", "store 1 · tea"]


@pytest.mark.parametrize("grouping", [(), ("item",), ("item", "store")])
def test_get_selection_for_every_node_round_trips_and_matches_its_sales(panel, grouping):
    tree = build_sales_tree(panel, *grouping)
    for node, sales in enumerate(tree.table["Sales"]):
        selection = tree.get_selection(node)
        assert tree.find_node(selection) == node
        assert panel.values[panel.build_selection_mask(selection)].sum() == sales


def test_choose_default_grouping_with_few_series_returns_coarsest_column(panel):
    assert choose_default_grouping(panel) == ("item",)


def test_format_selection_name_for_group_returns_its_label(panel):
    assert panel.format_selection_name(Selection(("item",), 1)) == "jam"


def test_format_key_metrics_with_two_years_returns_sales_series_count_and_growth(panel):
    metrics = format_key_metrics(AnalysisInput(panel, ""))
    assert list(metrics.values()) == ["576", "24", "27", "6", "+28.6%"]


def test_forecast_tree_with_offsetting_series_errors_shows_zero_error_for_total(tmp_path):
    # In the last month, the two items have errors of 10 in opposite directions.
    rows = build_cartesian_product(item=["up", "down"], month=generate_iso_dates("2022-01-01", 24, "MS"))
    write_csv_files(tmp_path, sales=rows.assign(units=[*[50] * 23, 60, *[50] * 23, 40]))
    config = ForecastConfig(model_specs=build_model_specs(Naive()))
    result = run_pipeline(config, load_directory(tmp_path, horizon=1), Progress())
    compute_metrics = partial(compute_forecast_tree_metrics, build_baseline_plan(result))
    table = build_hierarchy_tree(result.history, (), compute_metrics).table
    np.testing.assert_allclose(table.iloc[:, 1:], [[100, 0, 0], [40, -20, 25], [60, 20, 100 / 6]], atol=1e-4)
