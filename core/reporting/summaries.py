"""The sentences and notices that describe a ForecastResult."""

import numpy as np

from core.common.notices import Notice, format_count
from core.evaluation.backtest import ModelResult
from core.evaluation.metrics import METRICS
from core.features.public_holidays import build_calendar_notices
from core.models.forecast import ForecastSource
from core.pipeline.result import ForecastResult
from core.timeseries.panel import Panel


def describe_model(result: ForecastResult) -> str:
    """Name the selected model, what it selected if it is an ensemble, and its backtest error."""
    fit = result.forecast.fitted_model
    sentences = [
        f"{result.selected.title}.",
        fit.summarize_fit() if fit else "",
        describe_planner_settings(result),
        describe_accuracy(result),
    ]
    return " ".join(filter(None, sentences))


def describe_planner_settings(result: ForecastResult) -> str:
    sentences = []
    if pinned_count := int((result.forecast.sources == ForecastSource.PINNED).sum()):
        sentences.append(f"Another model is pinned to {format_count(pinned_count, 'series', 'series')}.")
    if correction_count := len(result.config.history_corrections):
        sentences.append(
            f"The planner has corrected the history in {format_count(correction_count, 'range')}, for training only."
        )
    return " ".join(sentences)


def describe_accuracy(result: ForecastResult) -> str:
    backtest = result.backtest
    if result.is_provisional:
        return "It has not been tested yet."
    if not backtest.splits:
        cause = (
            "the backtest is off" if result.config.requested_window_count == 0 else "the history is too short"
        )
        return f"It has not been tested: {cause}."
    metric = METRICS[result.config.metric or "wape"]
    score = metric.format_score(backtest.compute_score(result.effective, metric))
    baseline_score = metric.format_score(backtest.compute_score(backtest.baseline, metric))
    periods = format_count(len(backtest.period_indices), result.history.period.noun).removeprefix("1 ")
    name = "The forecast error" if metric.name == "wape" else f"{metric.title} ({metric.name.upper()})"
    text = (
        f"{name} was {score} on the last {periods}, forecast without seeing them. "
        f"Seasonal naive, which repeats the last season, gave {baseline_score}."
    )
    coverage = result.calibrator.compute_coverage()
    if not np.isnan(coverage):
        text += f" In the latest test, the 80% range held {coverage:.0%} of the sales figures."
    return text


def describe_member_failures(model_result: ModelResult) -> list[str]:
    return [
        f"{model_result.title} went on without {failure.title}, which failed: {failure.message.rstrip('.')}."
        for failure in model_result.member_failures
    ]


def collect_result_notices(result: ForecastResult) -> list[Notice]:
    notices = []
    for model_result in result.backtest.model_results:
        if model_result.failure_message:
            notices.append(
                Notice("failed_model", f"{model_result.title} failed: {model_result.failure_message}")
            )
        notices += [Notice("failed_member", text) for text in describe_member_failures(model_result)]
    notices += [
        Notice("failed_pin", f"{pinned.pin} failed, so the project's model is used: {pinned.failure_message}")
        for pinned in result.pinned_forecasts
        if pinned.failure_message
    ]
    if message := _describe_short_history(result.history):
        notices.append(Notice("short_history", message))
    notices += build_calendar_notices(result.dataset.panel, result.config.holidays)
    return notices + result.forecast.build_notices(result.history.series_names)


def _describe_short_history(history: Panel) -> str:
    year_count = history.history_length * history.period.duration_days / 364
    if year_count >= 2 or history.period.periods_per_year == 1:
        return ""
    if year_count <= 1:
        return "There is no more than a year of history, so no yearly pattern could be learnt."
    return "There are less than two years of history, so the yearly pattern is uncertain."
