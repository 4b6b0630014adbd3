from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog, QLabel

from core.models.baseline.naive import Naive
from core.pipeline.config import build_model_specs
from core.reporting.overview import Headline
from resources import SAMPLE_DIRECTORY
from tests.helpers import build_cartesian_product, generate_iso_dates, generate_shop_sales, write_csv_files


@pytest.fixture
def sales_directory(tmp_path):
    """A directory with 140 days of sales for 2 shops × 3 items."""
    rows = build_cartesian_product(
        shop=list("ab"), item=list("xyz"), date=generate_iso_dates("2024-01-01", 140)
    )
    units = np.random.default_rng(0).poisson(30, len(rows))
    return write_csv_files(tmp_path, sales=rows.assign(units=units))


def test_dropped_sample_is_forecast_and_exported_as_a_submission(
    controller, workspace, tmp_path, monkeypatch
):
    wizard = workspace.wizard
    controller.drop_path(SAMPLE_DIRECTORY)
    for _ in range(4):
        controller.click_button(wizard.next_button)
    expected_total = pd.read_csv(SAMPLE_DIRECTORY / "sales.csv").units.sum()
    summary_texts = [label.text() for label in wizard.tabs.currentWidget().findChildren(QLabel)]
    assert f"{expected_total:,}" in summary_texts

    result = controller.finish_wizard()
    forecast_page = workspace.forecast_page
    chart = forecast_page.detail_panel.chart
    assert workspace.overview_page.isVisible()
    controller.open_page(forecast_page)
    assert "forecast error" in forecast_page.method_panel.text
    controller.select_option(forecast_page, "Sum by", "By day")
    controller.wait_until_idle()
    np.testing.assert_allclose(chart.lines[-1].values, result.forecast.values.sum(axis=0), rtol=1e-5)

    controller.qtbot.keyClicks(forecast_page.series_panel.search_edit, "tea old")
    controller.click_item(forecast_page.series_panel.tree_view, 1)
    assert forecast_page.detail_panel.selection_label.text() == "Old Town · Green tea"
    series_index = result.history.series_names.index("Old Town · Green tea")
    np.testing.assert_allclose(chart.lines[-1].values, result.forecast.values[series_index], atol=1e-6)

    export_page = workspace.export_page
    output_path = tmp_path / "exported.csv"
    controller.open_page(export_page)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(output_path), ""))
    controller.click_item(export_page.file_list, export_page.file_names.index("submission.csv"))
    controller.click_button(export_page.save_button)
    controller.wait_until(export_page.message_banner.text)
    submission = pd.read_csv(output_path)
    template = pd.read_csv(SAMPLE_DIRECTORY / "submission_template.csv")
    assert submission.id.tolist() == template.id.tolist()
    np.testing.assert_allclose(submission.units.sum(), result.forecast.values.sum(), rtol=1e-5)


def test_dropping_an_invalid_file_keeps_the_open_forecast(controller, workspace, sales_directory, tmp_path):
    controller.drop_path(sales_directory)
    result = controller.finish_wizard()

    controller.drop_path(write_csv_files(tmp_path, empty="") / "empty.csv")
    assert workspace.wizard.problem_banner.text() == "empty.csv: the file is empty."

    controller.click_button(workspace.wizard.cancel_button)
    assert workspace.overview_page.isVisible()
    assert workspace.session.result is result


def test_markup_in_series_and_column_names_is_shown_as_plain_text(controller, workspace, tmp_path):
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 30), item=["<b>Tea</b>", "x"])
    sales["<i>units</i>"] = [10 + index % 7 for index in range(60)]
    controller.drop_path(write_csv_files(tmp_path, sales=sales))
    controller.finish_wizard()

    controller.open_page(workspace.forecast_page)
    controller.click_item(workspace.forecast_page.series_panel.tree_view, 1)

    detail_panel = workspace.forecast_page.detail_panel
    assert detail_panel.selection_label.text() == "<b>Tea</b>"
    markup_labels = [label for label in workspace.findChildren(QLabel) if "<" in label.text()]
    assert all(label.textFormat() == Qt.PlainText for label in markup_labels)
    assert "<i>units</i>" in detail_panel.chart.plot.getAxis("left").label.toPlainText()


def test_provisional_forecast_is_marked_and_cannot_be_exported(controller, workspace, sales_directory):
    session = workspace.session

    def cancel_after_first_result():
        if session.result:
            session.worker.cancel_job()

    controller.drop_path(sales_directory)
    session.result_changed.connect(cancel_after_first_result)
    controller.click_button(workspace.wizard.finish_button)
    controller.wait_until(lambda: session.result)
    controller.wait_until_idle()

    assert workspace.overview_page.status_banner.text().startswith("Provisional")
    assert workspace.overview_page.chart.lines
    controller.open_page(workspace.forecast_page)
    assert workspace.forecast_page.stale_banner.text().startswith("Provisional")
    assert workspace.forecast_page.detail_panel.chart.lines
    controller.open_page(workspace.export_page)
    assert not workspace.export_page.save_button.isVisible()


def test_forecast_page_applies_the_selected_effort_period_and_group(controller, workspace, sales_directory):
    page = workspace.forecast_page
    controller.drop_path(sales_directory)
    controller.click_button(workspace.wizard.finish_button)

    controller.open_page(page)
    controller.select_option(page, "Effort", "Quick")
    result = controller.wait_for_result()
    assert len(result.backtest.splits) == 1
    assert not page.stale_banner.text()

    controller.select_option(page, "Sum by", "By week")
    controller.wait_until(lambda: len(page.detail_panel.chart.lines[-1].dates) == 4)
    controller.click_item(page.series_panel.tree_view, 5)
    assert page.detail_panel.selection_label.text() == "shop b"
    # Shop b has the last 3 series, and the horizon is 4 weeks of 7 days.
    expected_weekly_totals = result.forecast.values[3:].reshape(3, 4, 7).sum(axis=(0, 2))
    np.testing.assert_allclose(page.detail_panel.chart.lines[-1].values, expected_weekly_totals, rtol=1e-5)


def test_keyboard_shortcuts_stop_the_run_switch_page_and_focus_the_search(
    controller, workspace, sales_directory
):
    controller.drop_path(sales_directory)
    controller.click_button(workspace.wizard.finish_button)
    workspace.activateWindow()
    controller.wait_until(workspace.isActiveWindow)

    controller.qtbot.keyClick(workspace, Qt.Key_Period, Qt.ControlModifier)
    controller.qtbot.keyClick(workspace, Qt.Key_2, Qt.ControlModifier)
    controller.qtbot.keyClick(workspace, Qt.Key_F, Qt.ControlModifier)

    assert workspace.explore_page.series_panel.search_edit.hasFocus()
    assert not workspace.session.worker.is_busy


def test_selecting_a_review_row_shows_its_series_in_a_copyable_grid(controller, workspace, tmp_path):
    steady_units = np.full(36, 50)
    jumped_units = np.where(np.arange(36) < 30, 100, 300)
    sales = build_cartesian_product(
        item=["steady", "jumped"], month=generate_iso_dates("2022-01-01", 36, "MS")
    )
    sales["units"] = np.concatenate([steady_units, jumped_units])
    controller.drop_path(write_csv_files(tmp_path, sales=sales))
    wizard = workspace.wizard
    config = replace(wizard.config, model_specs=build_model_specs(Naive()))
    wizard.import_preview = replace(wizard.import_preview, config=config)
    controller.finish_wizard()

    controller.click_button(workspace.overview_page.tiles[Headline.REVIEW])
    controller.wait_until_idle()
    table = workspace.plan_page.review_tab.table
    assert table.source_frame["Series"].tolist() == ["jumped"]
    assert "Far above last year" in table.source_frame["Why"].iloc[0]

    controller.click_item(table, 0, 1)
    page = workspace.forecast_page
    controller.open_page(page)
    copy_action = page.detail_panel.grid.actions()[0]
    copy_action.trigger()
    copied_rows = [line.split("\t") for line in QGuiApplication.clipboard().text().splitlines()]
    assert copied_rows[0][:2] == ["", "2025-01-01"]
    assert copied_rows[1][:2] == ["Baseline forecast", "300.0"]
    assert copied_rows[4][:2] == ["Last year", "100.0"]


def test_quantiles_typed_on_export_page_become_columns_of_forecast(controller, workspace, tmp_path):
    controller.drop_path(write_csv_files(tmp_path, sales=generate_shop_sales()))
    controller.finish_wizard()
    page = workspace.export_page
    controller.open_page(page)
    controller.click_item(page.file_list, page.file_names.index("forecast.csv"))
    controller.qtbot.keyClicks(page.quantiles_edit, "90")
    controller.qtbot.keyClick(page.quantiles_edit, Qt.Key_Return)
    assert "such as 90%" in page.message_banner.text()
    controller.qtbot.keyClicks(page.quantiles_edit, "%")
    controller.qtbot.keyClick(page.quantiles_edit, Qt.Key_Return)
    controller.wait_until_idle()
    model = page.table_preview.model()
    assert model.headerData(model.columnCount() - 1, Qt.Horizontal, Qt.DisplayRole) == "quantile_0.9"
