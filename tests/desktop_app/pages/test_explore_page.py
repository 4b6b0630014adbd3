import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QToolTip

from desktop_app.widgets.charts.plots import Plot
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    generate_weekly_pattern,
    write_csv_files,
)


@pytest.fixture
def page(controller, workspace, tmp_path):
    """The Explore page for six daily series. One shop's name is a spreadsheet formula."""
    dates = generate_iso_dates("2024-01-01", 140)
    sales = build_cartesian_product(shop=["=6*7", "b"], item=list("xyz"), date=dates)
    sales["units"] = generate_weekly_pattern().ravel().round()
    sales["price"] = np.arange(len(sales)) % 5 + 1
    controller.drop_path(write_csv_files(tmp_path, sales=sales))
    controller.click_button(workspace.wizard.finish_button)
    controller.open_page(workspace.forecast_page)
    controller.select_option(workspace.forecast_page, "Effort", "Quick")
    controller.open_page(workspace.explore_page)
    controller.wait_until(lambda: not workspace.explore_page.is_busy)
    return workspace.explore_page


def test_explore_page_for_each_topic_draws_all_figures(controller, page):
    controller.wait_for_result()
    tab_bar = page.topic_tab_bar
    first_figure_titles = []
    for tab_index in range(tab_bar.count()):
        controller.qtbot.mouseClick(tab_bar, Qt.LeftButton, pos=tab_bar.tabRect(tab_index).center())
        controller.wait_until(lambda: not page.is_busy)
        assert len(page._figure_pane.widget().findChildren(Plot)) == len(page.figures)
        first_figure_titles.append(page.figures[0].title)
    assert first_figure_titles == [
        "Sales over time",
        "By weekday",
        "Sales by shop",
        "Sales against price",
        "Distribution",
        "Distribution",
    ]


def test_selection_on_explore_or_forecast_page_applies_to_both(controller, workspace, page):
    forecast_page = workspace.forecast_page
    controller.click_item(page.series_panel.tree_view, 5)
    controller.wait_until(lambda: page.selection_label.text() == "shop b")
    expected_totals = generate_weekly_pattern()[3:].round().sum(axis=0)
    np.testing.assert_allclose(page.figures[0].chart.traces[0].y, expected_totals)

    controller.open_page(forecast_page)
    controller.wait_until(lambda: forecast_page.detail_panel.selection_label.text() == "shop b")
    controller.click_item(forecast_page.series_panel.tree_view, 1)
    controller.open_page(page)
    controller.wait_until(lambda: page.selection_label.text() == "=6*7")


def test_chart_export_with_formula_label_writes_images_and_escaped_csv(page, tmp_path, monkeypatch):
    def accept_default_name(_parent, _caption, default_name, _filter):
        return str(tmp_path / default_name), ""

    monkeypatch.setattr(QFileDialog, "getSaveFileName", accept_default_name)
    plots_by_name = {plot.accessibleName(): plot for plot in page.findChildren(Plot)}
    for action in plots_by_name["Top and bottom movers"].actions():
        action.trigger()
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert "=6*7 · item x" in (tmp_path / "chart.svg").read_text("utf-8")
    assert "'=6*7 · item x" in pd.read_csv(tmp_path / "chart.csv")["name"].tolist()


def test_loading_new_data_after_search_resets_selection_to_total(
    controller, workspace, page, tmp_path_factory
):
    controller.qtbot.keyClicks(page.series_panel.search_edit, "z")
    controller.click_item(page.series_panel.tree_view, 2)
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 30)).assign(units=range(30))
    controller.drop_path(write_csv_files(tmp_path_factory.mktemp("other"), sales=sales))
    controller.click_button(workspace.wizard.finish_button)
    controller.open_page(page)
    controller.wait_until(lambda: not page.is_busy)
    assert page.selection_label.text() == "All sales"
    assert not workspace.problem_banner.text()


def test_chart_export_to_input_file_is_rejected(page, tmp_path, monkeypatch):
    input_path = tmp_path / "sales.csv"
    original_content = input_path.read_bytes()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(input_path), ""))
    page.findChild(Plot).actions()[-1].trigger()
    assert input_path.read_bytes() == original_content
    assert "being read" in QToolTip.text()
