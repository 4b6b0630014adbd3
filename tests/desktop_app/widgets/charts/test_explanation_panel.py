from core.reporting.explanation import ForecastExplanation
from desktop_app.widgets.charts.explanation_panel import ExplanationPanel


def test_show_waterfall_rounds_the_texts_so_that_they_add_up(configured_interpreter, qtbot):
    panel = ExplanationPanel()
    qtbot.addWidget(panel)
    explanation = ForecastExplanation(160.5, 91, {"season": 20.6, "price": -5.9}, 175.2, 1, 1)
    panel.show_waterfall(explanation, "day")
    assert [text for *_, text, _ in panel.waterfall_chart.bars] == ["161", "+20", "−6", "175"]
