import numpy as np
import pytest

from core.common.progress import Progress
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import run_pipeline
from core.timeseries.hierarchy import Selection
from desktop_app.pages.forecast import anomaly_mask
from desktop_app.pages.forecast.detail import ForecastDetailPanel
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    generate_weekly_pattern,
    load_directory,
    write_csv_files,
)


def wait_until_idle(qtbot, panel):
    qtbot.wait(10)
    qtbot.waitUntil(lambda: not any(worker.is_busy for worker in panel.findChildren(Worker)), timeout=30_000)


def select_period(qtbot, panel, text):
    panel.period_combo.setCurrentText(text)
    panel.period_combo.activated.emit(panel.period_combo.currentIndex())
    wait_until_idle(qtbot, panel)


def get_corrected_points(panel):
    return [
        (str(date.astype("datetime64[D]")), value)
        for line in panel.chart.lines
        if line.name == "Corrected"
        for date, value in zip(line.dates, line.values, strict=True)
    ]


@pytest.fixture
def session(configured_interpreter, qapp):
    return Session(qapp)


@pytest.fixture
def panel(qtbot, session, tmp_path):
    """Five daily series up to 19 May 2024. The first has a spike of 9,000 on 1 March."""
    units = generate_weekly_pattern(5).round()
    units[0, 60] = 9000
    sales = build_cartesian_product(item=list("abcde"), date=generate_iso_dates("2024-01-01", 140))
    directory = write_csv_files(tmp_path, sales=sales.assign(units=units.ravel()))
    dataset = load_directory(directory, horizon=50, outliers="correct")
    config = ForecastConfig(model_specs=build_model_specs(SeasonalNaive()), requested_window_count=0)
    detail_panel = ForecastDetailPanel(session)
    qtbot.addWidget(detail_panel)
    detail_panel.show()
    session.dataset = dataset
    session._set_result(run_pipeline(config, dataset, Progress()))
    wait_until_idle(qtbot, detail_panel)
    yield detail_panel
    for worker in detail_panel.findChildren(Worker):
        worker.cancel_and_join()


def test_explanation_of_total_by_month_ends_at_the_charted_value(qtbot, panel):
    select_period(qtbot, panel, "By month")
    panel.explanation_button.click()
    wait_until_idle(qtbot, panel)
    date_combo = panel.explanation_panel.date_combo
    options = [date_combo.itemText(index) for index in range(date_combo.count())]
    assert options == ["May 2024", "Jun 2024", "The next 50 days"]
    *_, (name, _, running_total, *_), _ = panel.explanation_panel.waterfall_chart.bars
    assert name == "Sales so far"
    assert running_total == pytest.approx(panel.chart.lines[-1].values[0])


def test_explanation_of_many_cells_reports_its_sample(qtbot, panel):
    panel.explanation_panel.date_combo.setCurrentText("The next 50 days")
    panel.explanation_button.click()
    wait_until_idle(qtbot, panel)
    assert "estimated from 200 of 250" in panel.explanation_panel.status_label.text()


def test_explanation_is_cancelled_by_closing_it(qtbot, panel):
    panel.explanation_button.click()
    panel.explanation_button.click()
    assert not any(worker.is_busy for worker in panel.findChildren(Worker))
    assert not panel.explanation_panel.waterfall_chart.bars


def test_corrected_cells_are_marked_for_a_series_and_computed_once(qtbot, session, panel, monkeypatch):
    calls = []
    preprocess_history = anomaly_mask.preprocess_history
    monkeypatch.setattr(
        anomaly_mask, "preprocess_history", lambda *args: calls.append(args) or preprocess_history(*args)
    )
    select_period(qtbot, panel, "By day")
    assert get_corrected_points(panel) == []
    for series_index, expected in ((0, [("2024-03-01", 9000)]), (1, []), (0, [("2024-03-01", 9000)])):
        session.set_selection(Selection(row=series_index))
        wait_until_idle(qtbot, panel)
        assert get_corrected_points(panel) == expected
    select_period(qtbot, panel, "By month")
    assert get_corrected_points(panel) == [("2024-03-01", np.sum(session.result.history.values[0, 60:91]))]
    assert len(calls) == 1
