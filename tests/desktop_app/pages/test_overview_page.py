"""The Overview of the sample, and the steps of the tutorial."""

import pandas as pd
import pytest
from PySide6.QtCore import Qt

from core.common.formatting import format_percent
from core.reporting.overview import Headline
from resources import SAMPLE_DIRECTORY, SAMPLE_PROJECT_PATH


@pytest.fixture
def page(controller, workspace):
    controller.click_button(controller.window.welcome_page.sample_button)
    controller.wait_for_result()
    controller.window.activateWindow()
    return workspace.overview_page


def test_last_year_tile_matches_the_sales_file(controller, workspace, page):
    controller.select_option(page, "Show", "Units")
    controller.wait_until_idle()
    sales = pd.read_csv(SAMPLE_DIRECTORY / "sales.csv")
    # The horizon is 30 November 2026 to 10 January 2027, and last year has the same weekdays.
    last_year = sales[sales.date.between("2025-12-01", "2026-01-11")].units.sum()
    growth = 100 * (workspace.session.plan.values.sum() / last_year - 1)
    assert page.tiles[Headline.LAST_YEAR].value_label.text() == format_percent(growth, signed=True)


def test_every_tile_and_mover_opens_its_detail(controller, workspace, page):
    plan_page = workspace.plan_page
    widgets_by_headline = {
        Headline.FORECAST: plan_page.worksheet_tab,
        Headline.LAST_YEAR: plan_page.worksheet_tab,
        Headline.BUDGET: plan_page.worksheet_tab,
        Headline.ERROR: workspace.models_page.leaderboard_tab,
        Headline.BIAS: plan_page.tracking_tab,
        Headline.REVIEW: plan_page.review_tab,
        Headline.ORDERS: workspace.orders_page,
    }
    for headline, widget in widgets_by_headline.items():
        assert any(map(str.isdigit, page.tiles[headline].value_label.text()))
        controller.click_button(page.tiles[headline])
        assert widget.isVisible()
        controller.open_page(page)
    name = page.movers_table.source_frame["Series"].iloc[1]
    controller.click_item(page.movers_table, 1)
    assert workspace.forecast_page.detail_panel.selection_label.text() == name


def test_tutorial_gives_what_it_describes(controller, workspace, page, qtbot, pick_file, tmp_path):
    values = {headline: tile.value_label.text() for headline, tile in page.tiles.items()}
    assert (values[Headline.FORECAST], values[Headline.ERROR][:2]) == ("135k", "11")
    plan_page, orders_page = workspace.plan_page, workspace.orders_page
    controller.click_button(page.tiles[Headline.REVIEW])
    controller.wait_until_idle()
    assert plan_page.review_tab.table.source_frame["Series"].iloc[0] == "Harbour · Chocolate"

    plan_page.tabs.setCurrentWidget(plan_page.worksheet_tab)
    controller.wait_until_idle()
    view = plan_page.worksheet_tab.view
    model = view.sheet_model
    row = model.sheet.tree.full_names[model.nodes].tolist().index("Harbour · Chocolate")
    controller.click_item(view, row, model.is_future.index(True) + 2)
    qtbot.keyClicks(view, "+")
    qtbot.keyClicks(view.focusWidget(), "20%")
    qtbot.keyClick(view.focusWidget(), Qt.Key_Return)
    controller.wait_until(lambda: workspace.session.plan_config.overrides[-1].start.startswith("2026-12-14"))

    controller.open_page(orders_page)
    assert orders_page.worklist.source_frame["Item"].tolist()[:2] == ["Confectioner", "Harbour · Chocolate"]
    controller.click_item(orders_page.worklist, 0)
    controller.click_button(orders_page.place_button)
    controller.wait_until_idle()
    assert set(orders_page.orders.parameters.suppliers[orders_page.orders.is_placed]) == {"Confectioner"}

    sample_bytes = SAMPLE_PROJECT_PATH.read_bytes()
    pick_file(tmp_path / "mine.shelfcast")
    workspace.document.save_project()
    controller.wait_until_idle()
    assert (tmp_path / "mine.shelfcast").exists()
    assert SAMPLE_PROJECT_PATH.read_bytes() == sample_bytes
