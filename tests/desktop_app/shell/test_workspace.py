from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QComboBox, QHeaderView, QLineEdit, QWidget

from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.trees.xgboost import XGBoost
from core.pipeline.config import build_model_specs
from desktop_app.shell.main_window import MainWindow
from desktop_app.theme import DARK_COLORS
from resources import SAMPLE_DIRECTORY
from tests.helpers import build_cartesian_product, generate_iso_dates, write_csv_files


def finish_wizard_with_model(controller, model):
    wizard = controller.workspace.wizard
    config = replace(wizard.config, model_specs=build_model_specs(model))
    wizard.import_preview = replace(wizard.import_preview, config=config)
    controller.click_button(wizard.finish_button)


def get_row_names(tree_view):
    return tree_view.frame_model.frame["Name"].tolist()


def is_focusable_control(widget):
    """Return whether Tab reaches ``widget``, excluding headers and Qt's internal widgets."""
    return (
        isinstance(widget, QAbstractButton | QComboBox | QLineEdit | QAbstractItemView)
        and bool(widget.focusPolicy() & Qt.TabFocus)
        and not isinstance(widget, QHeaderView)
        and not widget.objectName().startswith(("qt_", "Scroll"))
    )


def has_accessible_name(control):
    return bool(control.accessibleName() or (isinstance(control, QAbstractButton) and control.text()))


@pytest.fixture
def forecast_page(controller, workspace):
    """The Forecast page, showing a seasonal naive forecast of the sample."""
    controller.drop_path(SAMPLE_DIRECTORY)
    finish_wizard_with_model(controller, SeasonalNaive())
    controller.wait_for_result()
    controller.open_page(workspace.forecast_page)
    controller.select_option(workspace.forecast_page, "Sum by", "By day")
    controller.wait_until_idle()
    return workspace.forecast_page


@pytest.fixture
def running_forecast(controller, workspace):
    """Starts a forecast of the sample that is slow enough to be interrupted."""
    controller.drop_path(SAMPLE_DIRECTORY)
    finish_wizard_with_model(controller, XGBoost(trees=9000, early_stopping=0))
    controller.wait_until(workspace.job_progress_bar.isVisible)


def test_series_tree_can_be_regrouped_collapsed_sorted_and_navigated(controller, workspace, forecast_page):
    tree_view = forecast_page.series_panel.tree_view
    detail_panel = forecast_page.detail_panel
    grouping_menu = forecast_page.series_panel.grouping_button.menu()
    checked_actions = [action for action in grouping_menu.actions() if action.isChecked()]
    for action in checked_actions:
        action.trigger()
    controller.wait_until_idle()
    next(action for action in grouping_menu.actions() if action.text() == "store").trigger()
    controller.wait_until_idle()

    # The rows are the total, 3 stores, and 6 series for each expanded store.
    collapsed_row_count = 1 + 3 + 12
    expanded_row_count = 1 + 3 + 18
    for expected_row_count in (collapsed_row_count, expanded_row_count):
        controller.click_item(tree_view, get_row_names(tree_view).index("Old Town"), on_checkbox=True)
        assert len(get_row_names(tree_view)) == expected_row_count
    assert detail_panel.selection_label.text() == "Old Town"

    header = tree_view.horizontalHeader()
    header_position = QPoint(header.sectionViewportPosition(2) + 20, 8)
    controller.qtbot.mouseClick(header.viewport(), Qt.LeftButton, pos=header_position)
    child_row = get_row_names(tree_view).index("Old Town") + 1
    assert tree_view.frame_model.frame["Baseline"].iloc[child_row : child_row + 6].is_monotonic_increasing

    controller.qtbot.keyClick(tree_view, Qt.Key_Down)
    controller.wait_until_idle()
    assert detail_panel.selection_label.text() == f"Old Town · {get_row_names(tree_view)[child_row]}"
    expected_total = tree_view.frame_model.frame["Baseline"].iloc[child_row]
    assert detail_panel.chart.lines[-1].values.sum() == pytest.approx(expected_total)

    for _ in range(2):
        controller.qtbot.keyClick(tree_view, Qt.Key_Left)
    assert len(get_row_names(tree_view)) == collapsed_row_count

    controller.open_page(workspace.explore_page)
    assert workspace.explore_page.series_panel.tree_view.hierarchy_tree.grouping == ("store",)


def test_range_selector_pans_the_chart_on_click_and_zooms_on_up_key(controller, forecast_page):
    chart = forecast_page.detail_panel.chart
    range_selector = chart.range_selector
    initial_start, initial_end = chart.plot.viewRange()[0]
    initial_width = initial_end - initial_start

    controller.qtbot.mouseClick(range_selector, Qt.LeftButton, pos=QPoint(range_selector.width() // 2, 10))
    panned_range = chart.plot.viewRange()[0]
    assert panned_range[1] < initial_end
    assert np.ptp(panned_range) == pytest.approx(initial_width)

    controller.qtbot.keyClick(range_selector, Qt.Key_Up)
    assert np.ptp(chart.plot.viewRange()[0]) == pytest.approx(0.7 * initial_width)


def test_dark_theme_restyles_open_charts_and_persists_to_a_new_window(controller, window, forecast_page):
    window.theme_actions.actions()[2].trigger()

    plot = forecast_page.detail_panel.chart.plot
    assert plot.backgroundBrush().color().name() == DARK_COLORS["base"]
    assert plot.listDataItems()[0].opts["pen"].color().name() == DARK_COLORS["history"]
    new_window = MainWindow()
    controller.qtbot.addWidget(new_window)
    assert new_window.theme_actions.checkedAction().text() == "&Dark"


def test_every_focusable_control_has_an_accessible_name(window, forecast_page):
    controls = [
        widget
        for widget in window.findChildren(QWidget)
        if is_focusable_control(widget) and widget.window() is window
    ]

    assert len(controls) > 40
    assert [control for control in controls if not has_accessible_name(control)] == []


def test_cancel_button_during_a_forecast_stops_it_and_keeps_the_dataset(
    controller, workspace, running_forecast
):
    controller.click_button(workspace.job_progress_bar.cancel_button)

    assert controller.wait_for_result() is None
    assert workspace.overview_page.empty_state.run_button.isVisible()


def test_closing_the_window_during_a_forecast_cancels_it(window, workspace, running_forecast):
    assert window.close()
    assert not workspace.session.worker.is_busy
    assert workspace.session.result is None


def test_opening_new_data_during_a_forecast_forecasts_the_new_data(
    controller, workspace, running_forecast, tmp_path
):
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 70)).assign(units=np.arange(70) % 7)

    controller.drop_path(write_csv_files(tmp_path, sales=sales))
    finish_wizard_with_model(controller, SeasonalNaive())

    assert controller.wait_for_result().forecast.values[0, :7].tolist() == list(range(7))
    controller.open_page(workspace.forecast_page)
    assert workspace.forecast_page.detail_panel.selection_label.text() == "All sales"
    assert not workspace.forecast_page.series_panel.isVisible()
