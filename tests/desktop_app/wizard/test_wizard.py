import numpy as np
import pandas as pd
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QPlainTextEdit, QPushButton

from core.ingestion.readers import file_access
from resources import SAMPLE_DIRECTORY
from tests.helpers import build_cartesian_product, generate_iso_dates, generate_shop_sales, write_csv_files

# The first row has a negative value.
SALES = build_cartesian_product(shop=list("ab"), date=generate_iso_dates("2024-01-01", 30)).assign(
    units=np.arange(60) - 1
)
# These are either the first days of 12 months or the first 12 days of January.
AMBIGUOUS_DATES_CSV = "Date,Sales\n" + "".join(f"01/{month:02}/2024,{month}\n" for month in range(1, 13))
TIME_STEP_INDEX = 3


def click_named_button(controller, parent, object_name):
    """Wait until ``parent`` has a visible button with ``object_name``, and click it."""

    def find_visible_buttons():
        return [button for button in parent.findChildren(QPushButton, object_name) if button.isVisible()]

    controller.wait_until(find_visible_buttons)
    controller.click_button(find_visible_buttons()[0])


def test_wizard_with_an_option_changed_in_each_step_reloads_the_dataset(controller, workspace):
    wizard = workspace.wizard
    controller.drop_path(SAMPLE_DIRECTORY)

    controller.select_option(wizard, "holidays.csv", "Ignored")
    assert controller.wait_for_preview().dataset.panel.events == ()

    controller.click_button(wizard.next_button)
    controller.select_option(wizard, "sales.csv: price", "History only")
    covariates = controller.wait_for_preview().dataset.panel.covariates
    assert [covariate.is_known_future for covariate in covariates] == [False, True]

    controller.click_button(wizard.next_button)
    controller.select_option(wizard, "stores.csv: store", "nothing (remove this match)")
    assert list(controller.wait_for_preview().dataset.panel.static_features) == ["category"]

    controller.click_button(wizard.next_button)
    controller.click_item(wizard.steps[TIME_STEP_INDEX].row_filter.value_list, 0, on_checkbox=True)
    controller.select_option(wizard, "Period", "Week")
    controller.wait_for_preview()
    assert wizard.preview_panel.caption_label.text() == "6 series by store and product, over 157 weeks"


def test_wizard_with_ambiguous_dates_cannot_finish_until_the_date_order_is_set(
    controller, workspace, tmp_path
):
    wizard = workspace.wizard
    controller.drop_path(write_csv_files(tmp_path, sales=AMBIGUOUS_DATES_CSV))
    assert "day first or month first" in wizard.problem_banner.text()
    assert not wizard.finish_button.isEnabled()

    controller.select_option(wizard, "Dates such as 01/02/03", "Day first")
    assert controller.wait_for_preview().import_config.period == "month"
    assert wizard.finish_button.isEnabled()


def test_file_preview_with_corrected_delimiter_and_header_row_shows_parsed_rows(
    controller, workspace, tmp_path
):
    file_preview = workspace.wizard.preview_panel.file_preview
    csv_text = "made by us\n" + SALES.to_csv(index=False, sep=" ")
    assert controller.drop_path(write_csv_files(tmp_path, sales=csv_text)).error_message
    assert "a 2024-01-01 -1" in file_preview.raw_text_edit.toPlainText()

    controller.select_option(file_preview, "Delimiter", "Space")
    controller.wait_for_preview()
    file_preview.header_row_spin_box.selectAll()
    controller.qtbot.keyClicks(file_preview.header_row_spin_box, "2")
    controller.qtbot.keyClick(file_preview.header_row_spin_box, Qt.Key_Return)

    assert controller.wait_for_preview().dataset.control_total == SALES.units.sum()
    assert file_preview.parsed_table.frame_model.frame.iloc[0].tolist() == ["a", "1 Jan 2024", -1]


def test_import_profile_applies_to_files_with_the_same_columns_until_cleared(controller, workspace, tmp_path):
    def drop_ambiguous_file(file_stem):
        write_csv_files(tmp_path, **{file_stem: AMBIGUOUS_DATES_CSV})
        return controller.drop_path(tmp_path / f"{file_stem}.csv")

    wizard = workspace.wizard
    drop_ambiguous_file("january")
    click_named_button(controller, wizard, "Day first")
    controller.wait_for_preview()
    controller.click_button(wizard.finish_button)
    assert drop_ambiguous_file("february").import_config.period == "month"

    controller.click_button(wizard.clear_profile_button)
    assert controller.wait_for_preview().error_message
    assert drop_ambiguous_file("march").error_message


def test_quality_notice_lists_its_rows_and_its_fix_reloads_the_dataset(controller, workspace, tmp_path):
    data_page = workspace.data_page
    controller.drop_path(write_csv_files(tmp_path, sales=SALES.replace({20: "?"})))
    click_named_button(controller, workspace.wizard, "Go on without them")
    controller.wait_for_preview()
    controller.click_button(workspace.wizard.finish_button)
    controller.open_page(data_page)

    click_named_button(controller, data_page, "where negatives")
    text_edits = data_page.findChildren(QPlainTextEdit)
    visible_texts = [text_edit.toPlainText() for text_edit in text_edits if text_edit.isVisible()]
    assert visible_texts == ["sales.csv, row 2"]

    click_named_button(controller, data_page, "Set them to zero")
    controller.wait_until(lambda: workspace.session.config.import_config.negatives == "zero")
    assert workspace.session.dataset.panel.values[0, 0] == 0
    assert data_page.isVisible()


def test_time_step_with_numbered_periods_sets_the_first_date(controller, workspace, tmp_path):
    controller.drop_path(write_csv_files(tmp_path, sales="item,W1,W2,W3,W4,W5\na,1,2,3,4,5\nb,5,4,3,2,2\n"))
    click_named_button(controller, workspace.wizard, "Give the first date")
    time_step = workspace.wizard.tabs.currentWidget()

    controller.click_button(time_step.use_date_button)

    first_date = controller.wait_for_preview().dataset.first_date
    assert str(first_date)[:10] == time_step.first_date_edit.date().toString(Qt.ISODate)


def test_time_step_with_order_lines_regroups_and_filters_the_rows(controller, workspace, tmp_path):
    generator = np.random.default_rng(0)
    row_count = 3000
    orders = pd.DataFrame(
        {
            "order": range(row_count),
            "date": generator.choice(generate_iso_dates("2024-01-01", 70), row_count),
            "product": generator.choice(list("xy"), row_count),
            "status": generator.choice(["paid", "void"], row_count),
            "units": generator.integers(1, 5, row_count),
        }
    )
    assert controller.drop_path(write_csv_files(tmp_path, orders=orders)).import_config.by == ("product",)
    for _ in range(TIME_STEP_INDEX):
        controller.click_button(workspace.wizard.next_button)
    time_step = workspace.wizard.tabs.currentWidget()

    controller.select_option(time_step, "Suggested", "One total, by day")
    controller.select_option(time_step, "Ticked values are", "Leave out")
    controller.select_option(time_step, "Filter column", "status")
    controller.click_item(time_step.row_filter.value_list, 1, on_checkbox=True)

    series_totals = controller.wait_for_preview().dataset.panel.values.sum(axis=1)
    assert series_totals.tolist() == [orders.units[orders.status == "paid"].sum()]


def test_columns_step_with_an_ignored_product_column_omits_its_series(controller, workspace, tmp_path):
    sales = pd.DataFrame({"date": generate_iso_dates("2024-01-01", 9), "tea": 3, "milk": 4, "jam": 5})
    controller.drop_path(write_csv_files(tmp_path, sales=sales))
    controller.click_button(workspace.wizard.next_button)

    controller.select_option(workspace.wizard, "sales.csv: milk", "Ignored")

    assert controller.wait_for_preview().dataset.panel.series_names == ["jam", "tea"]


def test_wizard_with_an_oversized_file_suggests_a_start_date_and_rereads_when_it_changes(
    controller, workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(file_access, "MAX_FILE_BYTES", 2500)
    wizard = workspace.wizard
    series_count = 4
    preview = controller.drop_path(write_csv_files(tmp_path, sales=generate_shop_sales(36)))
    assert "limit" in preview.error_message

    click_named_button(controller, wizard, "Use the last year")
    assert controller.wait_for_preview().dataset.source_row_count == series_count * 12

    wizard.steps[TIME_STEP_INDEX].emit_config_changes(start="2023-10-01")
    assert controller.wait_for_preview().dataset.source_row_count == series_count * 15


def test_wizard_with_two_currencies_shows_each_total_and_applies_the_clicked_answer(
    controller, workspace, tmp_path
):
    wizard = workspace.wizard
    sales = SALES.rename(columns={"units": "revenue"}).assign(currency=np.repeat(["USD", "JPY"], 30))
    controller.drop_path(write_csv_files(tmp_path, sales=sales))
    texts = [label.text() for label in wizard.question_panel.findChildren(QLabel)]
    assert {"Total 405", "Total 1,305"} <= set(texts)
    assert not wizard.finish_button.isEnabled()

    click_named_button(controller, wizard.question_panel, "Only JPY")
    assert controller.wait_for_preview().dataset.panel.values.sum() == 1305
    assert not wizard.question_panel.isVisible()
