import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QLabel, QLineEdit, QSpinBox

from core.models.statistical.theta import Theta
from core.pipeline.presets import PRESETS
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    generate_shop_sales,
    generate_weekly_pattern,
    write_csv_files,
)


@pytest.fixture
def page(controller, workspace, tmp_path):
    """The Models page, after XGBoost alone has been run on three daily series."""
    sales = build_cartesian_product(item=list("abc"), date=generate_iso_dates("2024-01-01", 140))
    sales["units"] = generate_weekly_pattern(3).ravel().round()
    controller.drop_path(write_csv_files(tmp_path, sales=sales))
    controller.click_button(workspace.wizard.finish_button)
    controller.open_page(workspace.models_page)
    toggle_model(controller, "auto")
    toggle_model(controller, "xgboost")
    controller.click_button(workspace.models_page.run_button)
    controller.wait_for_result()
    controller.open_page(workspace.models_page)
    return workspace.models_page


def toggle_model(controller, label):
    """Click the check box of the model with ``label``, which also makes it the current model."""
    setup_tab = controller.workspace.models_page.setup_tab
    item = setup_tab.items_by_label[label]
    setup_tab.model_tree.scrollToItem(item)
    rect = setup_tab.model_tree.visualItemRect(item)
    point = rect.center()
    point.setX(rect.left() + 10)
    controller.qtbot.mouseClick(setup_tab.model_tree.viewport(), Qt.LeftButton, pos=point)


def click_tab(controller, tab_widget, tab_index):
    tab_bar = tab_widget.tabBar()
    controller.qtbot.mouseClick(tab_bar, Qt.LeftButton, pos=tab_bar.tabRect(tab_index).center())


def open_models_tab(controller, tab):
    tab_widget = controller.workspace.models_page.tabs
    click_tab(controller, tab_widget, tab_widget.indexOf(tab))


def test_leaderboard_with_several_models_allows_selecting_and_comparing_them(controller, workspace, page):
    forecast_page = workspace.forecast_page
    leaderboard_table = page.leaderboard_tab.leaderboard_table
    initial_forecast = workspace.session.result.forecast
    toggle_model(controller, "moving_average")
    controller.click_button(page.setup_tab.copy_button)
    controller.qtbot.keyClicks(page.setup_tab.parameter_form.findChild(QLineEdit, "window"), "1")
    assert forecast_page.stale_banner.text()

    controller.click_button(page.run_button)
    result = controller.wait_for_result()
    assert leaderboard_table.isVisible()
    assert not forecast_page.stale_banner.text()
    model_titles = leaderboard_table.frame_model.frame["Model"].tolist()
    assert model_titles == ["XGBoost (in use)", "Moving average", "Moving average 2"]
    assert result.forecast is initial_forecast

    controller.click_item(leaderboard_table, 2)
    assert "window=1" in page.leaderboard_tab.model_detail_label.text()
    controller.click_button(page.leaderboard_tab.use_model_button)
    controller.wait_until(lambda: workspace.session.result is not result)
    selected_forecast = workspace.session.result.forecast
    np.testing.assert_array_equal(selected_forecast.values[:, 0], result.history.values[:, -1])

    controller.open_page(forecast_page)
    forecast_page.compare_button.menu().actions()[0].trigger()
    controller.wait_until_idle()
    line_names = [line.name for line in forecast_page.detail_panel.chart.lines]
    assert line_names == ["Actuals", "Backtest", "XGBoost", "Moving average 2"]


def test_leaderboard_header_click_sorts_by_that_column(controller, page):
    toggle_model(controller, "naive")
    controller.click_button(page.run_button)
    controller.wait_for_result()
    leaderboard_table = page.leaderboard_tab.leaderboard_table
    header = leaderboard_table.horizontalHeader()
    point = header.rect().center()
    point.setX(header.sectionViewportPosition(0) + 20)
    controller.qtbot.mouseClick(header.viewport(), Qt.LeftButton, pos=point)
    assert leaderboard_table.frame_model.frame.index.tolist() == ["naive", "xgboost"]


def test_auto_with_failed_member_reports_it_in_leaderboard_and_notes(
    controller, workspace, tmp_path, monkeypatch
):
    def raise_error(*_):
        raise RuntimeError("the fit did not converge")

    monkeypatch.setattr(Theta, "fit", raise_error)
    expected_message = "Auto went on without Theta, which failed: the fit did not converge."
    controller.drop_path(write_csv_files(tmp_path, sales=generate_shop_sales()))
    controller.finish_wizard()

    leaderboard_tab = workspace.models_page.leaderboard_tab
    controller.open_page(workspace.models_page)
    open_models_tab(controller, leaderboard_tab)
    model_titles = leaderboard_tab.leaderboard_table.frame_model.frame["Model"].tolist()
    assert model_titles == ["Auto (in use, 1 member failed)"]
    assert leaderboard_tab.model_detail_label.isVisible()
    assert expected_message in leaderboard_tab.model_detail_label.text()

    method_panel = workspace.forecast_page.method_panel
    controller.open_page(workspace.forecast_page)
    controller.click_button(method_panel.button)
    notes = [label.text() for label in method_panel.findChildren(QLabel) if label.isVisible()]
    assert f"•  {expected_message}" in notes
    assert method_panel.button.text() == f"Method and notes ({len(notes) - 1})"


def test_parameter_form_ignores_invalid_text_and_reset_restores_defaults(controller, workspace, page):
    initial_config = workspace.session.config
    parameter_form = page.setup_tab.parameter_form
    controller.qtbot.keyClicks(parameter_form.findChild(QLineEdit, "lags"), "x")
    assert workspace.session.config == initial_config
    controller.qtbot.keyClick(parameter_form.findChild(QSpinBox, "max_depth"), Qt.Key_Up)
    assert workspace.session.config.model_specs[0].model.max_depth == 8
    controller.click_button(page.setup_tab.reset_button)
    assert workspace.session.config == initial_config


@pytest.mark.parametrize("preset_name", PRESETS)
def test_run_with_preset_succeeds_for_all_its_models(controller, page, preset_name):
    preset = PRESETS[preset_name]
    controller.select_option(page, "Preset", preset.title)
    assert page.estimate_label.text().startswith("Takes")
    controller.click_button(page.run_button)
    result = controller.wait_for_result()
    assert set(result.successful_results) == {model_spec.label for model_spec in preset.model_specs}
    assert result.backtest.leaderboard.loc[result.selected.label, "wape"] < 10


def test_tuning_tab_after_search_plots_trials_and_applies_best_model(controller, workspace, page):
    tuning_tab = page.tuning_tab
    toggle_model(controller, "xgboost")
    toggle_model(controller, "seasonal_mean")
    open_models_tab(controller, tuning_tab)
    tuning_tab.budget_spin_box.setValue(1)
    controller.click_button(tuning_tab.start_button)
    controller.wait_until(tuning_tab.result_banner.text)
    assert len(tuning_tab.trials) > 2
    assert len(tuning_tab.chart.listDataItems()[0].yData) == len(tuning_tab.trials)

    best_trial = min(tuning_tab.trials, key=lambda trial: trial.score)
    controller.click_button(tuning_tab.apply_button)
    assert workspace.session.config.model_specs[0].model == best_trial.model


def test_holidays_tab_with_country_and_custom_event_adds_both_to_panel(controller, page):
    holidays_tab = page.holidays_tab
    open_models_tab(controller, holidays_tab)
    controller.select_option(page, "Country", "Germany")
    controller.qtbot.keyClicks(holidays_tab.name_edit, "Sale")
    controller.click_button(holidays_tab.add_button)
    assert "Good Friday" in holidays_tab.all_events_table.frame_model.frame["Holiday"].tolist()

    controller.click_button(page.run_button)
    event_names = {event.name for event in controller.wait_for_result().history.events}
    assert {"Sale", "Good Friday"} <= event_names


def test_holidays_tab_with_subdivision_adds_its_holidays_until_country_changes(controller, workspace, page):
    holidays_tab = page.holidays_tab
    open_models_tab(controller, holidays_tab)
    assert not holidays_tab.subdivision_combo.isVisible()
    controller.select_option(page, "Country", "Germany")
    controller.wait_until(holidays_tab.subdivision_combo.isVisible)
    controller.select_option(page, "Subdivision", "Bavaria")
    table_model = holidays_tab.all_events_table.frame_model
    controller.wait_until(lambda: "Epiphany" in table_model.frame["Holiday"].tolist())
    assert workspace.session.config.holidays.country == "DE-BY"
    assert holidays_tab.country_combo.currentText() == "Germany"

    controller.select_option(page, "Country", "Denmark")
    controller.wait_until(lambda: not holidays_tab.subdivision_combo.isVisible())
    assert workspace.session.config.holidays.country == "DK"


def test_forecast_chart_click_on_future_date_shows_explanation(controller, workspace, page):
    forecast_page = workspace.forecast_page
    explanation_panel = forecast_page.detail_panel.explanation_panel
    controller.open_page(forecast_page)
    controller.click_item(forecast_page.series_panel.tree_view, 2)
    plot = forecast_page.detail_panel.chart.plot
    forecast_line = plot.listDataItems()[-1]
    data_point = QPointF(forecast_line.xData[5], forecast_line.yData[5])
    viewport_point = plot.mapFromScene(plot.getViewBox().mapViewToScene(data_point))
    controller.qtbot.mouseClick(plot.viewport(), Qt.LeftButton, pos=viewport_point)
    controller.wait_until(lambda: explanation_panel.waterfall_chart.bars)

    bars = explanation_panel.waterfall_chart.bars
    bar_names = [name for name, *_ in bars]
    *_, running_total, forecast_value = [end for _, _, end, *_ in bars]
    assert forecast_value == pytest.approx(running_total)
    assert workspace.session.result.forecast.values[1, 5] == pytest.approx(running_total)
    assert "Season" in bar_names
    assert explanation_panel.importance_chart.bars


def test_leaderboard_after_loading_data_with_other_columns_shows_new_series(controller, page, tmp_path):
    input_directory = tmp_path / "other"
    input_directory.mkdir()
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 60))
    sales["units"] = generate_weekly_pattern(1, 60)[0]
    controller.drop_path(write_csv_files(input_directory, sales=sales))
    controller.finish_wizard()
    controller.open_page(page)
    open_models_tab(controller, page.leaderboard_tab)
    assert page.leaderboard_tab.worst_series_table.frame_model.frame.iloc[:, 0].tolist() == ["All sales"]
