"""Explains a forecast: a waterfall chart for one selection and period, and the model's overall feature importance."""

import math

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from core.common import formatting
from core.reporting.explanation import ForecastExplanation
from desktop_app.theme import LINE_COLORS
from desktop_app.widgets.charts.plots import Bar, BarChart
from desktop_app.widgets.controls.basics import (
    STRETCH,
    ValueComboBox,
    create_card,
    create_column,
    create_label,
    create_row,
)

MAX_DISPLAYED_FEATURES = 8
INCREASE_COLOR = LINE_COLORS[2]
DECREASE_COLOR = LINE_COLORS[4]


class ExplanationPanel(QWidget):
    date_selected = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.date_combo = ValueComboBox("Date to explain")
        self.date_combo.setMinimumContentsLength(15)
        self.date_combo.value_selected.connect(self.date_selected)
        self.waterfall_chart = BarChart("From baseline to forecast")
        self.importance_chart = BarChart("What the model relies on")
        self.status_label = create_label(variant="quiet")
        self._importance_placeholder = create_label(variant="quiet")
        waterfall_heading = create_label("Why this number, for", "heading", word_wrap=False)
        waterfall_layout = create_column(
            create_row(waterfall_heading, self.date_combo, STRETCH),
            self.waterfall_chart,
            self.status_label,
            expanding=self.waterfall_chart,
        )
        importance_layout = create_column(
            create_label("What the model relies on", "heading"),
            self._importance_placeholder,
            self.importance_chart,
            expanding=self.importance_chart,
        )
        layout = create_row()
        for card_layout in (waterfall_layout, importance_layout):
            layout.addWidget(create_card(card_layout), stretch=1)
        self.setLayout(layout)
        self.setFixedHeight(250)

    def show_importance(self, shares: dict[str, float]) -> None:
        """Show the first ``MAX_DISPLAYED_FEATURES`` items of ``shares``, which maps features to percentages."""
        top_features = list(shares.items())[:MAX_DISPLAYED_FEATURES]
        self.importance_chart.show_bars(
            [
                (name, 0, share, formatting.format_percent(share), LINE_COLORS[0])
                for name, share in top_features
            ]
        )
        self._importance_placeholder.setText("This model has no inputs to weigh against each other.")
        self._importance_placeholder.setVisible(not top_features)

    def show_refit_message(self) -> None:
        self.importance_chart.show_bars([])
        self._importance_placeholder.hide()
        self._show_bars([], "A saved model is fitted again before it can explain itself.")

    def show_busy_message(self) -> None:
        self._show_bars([], "Working it out. Press Why this number again to cancel.")

    def show_failure_message(self) -> None:
        self._show_bars([], "This number could not be explained.")

    def show_waterfall(self, explanation: ForecastExplanation, period_noun: str) -> None:
        status = ""
        if explanation.is_estimated:
            status = (
                f"The total is exact. Its split is estimated from {explanation.explained_cell_count:,} "
                f"of {explanation.modelled_cell_count:,} values."
            )
        self._show_bars(_build_waterfall_bars(explanation, period_noun), status)

    def _show_bars(self, bars: list[Bar], status: str) -> None:
        self.waterfall_chart.show_bars(bars)
        self.status_label.setText(status)
        self.status_label.setVisible(bool(status))


def _build_waterfall_bars(explanation: ForecastExplanation, period_noun: str) -> list[Bar]:
    """Return bars for the baseline, each contribution and the forecast. Contributions start at the running total.

    A contribution's text is the difference of the rounded running totals, so that the texts also add up.
    """
    baseline, forecast = explanation.baseline, explanation.forecast
    decimal_places = formatting.choose_decimal_places(forecast or baseline)
    period_count = explanation.baseline_period_count
    baseline_name = f"At {period_count}-{period_noun} average" if period_count else "No history"
    bars: list[Bar] = [
        (baseline_name, 0.0, baseline, formatting.format_fixed(baseline, decimal_places), "faint")
    ]
    start = baseline
    for name, contribution in explanation.contributions.items():
        end = start + contribution
        change = _round_as_displayed(end, decimal_places) - _round_as_displayed(start, decimal_places)
        sign, color = ("+", INCREASE_COLOR) if change >= 0 else ("−", DECREASE_COLOR)
        bars.append(
            (
                name.capitalize(),
                start,
                end,
                sign + formatting.format_fixed(abs(change), decimal_places),
                color,
            )
        )
        start = end
    bars.append(("Forecast", 0, forecast, formatting.format_number(forecast), LINE_COLORS[0]))
    return bars


def _round_as_displayed(value: float, decimal_places: int) -> float:
    """Round half away from zero, as ``format_fixed`` does. The built-in ``round`` rounds half to even."""
    scale = 10**decimal_places
    return math.copysign(math.floor(round(abs(value) * scale, 6) + 0.5), value) / scale
