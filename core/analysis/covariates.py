"""Figures that relate sales to holidays, promotions, other covariates and series labels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from core.analysis.analysis_input import AnalysisInput
from core.analysis.figure import Figure, Graph, Heatmap, Ranking, Trace, format_amount, format_relative_change
from core.analysis.statistics import compute_anova, compute_lift_totals
from core.common.arrays import Bools, Floats, Ints, compute_observed_mean, divide_safely
from core.common.formatting import format_localized
from core.features.covariates import EffectType, infer_effect_type
from core.timeseries.panel import Covariate, Panel

MAX_SAMPLED_CELLS = 1_000_000
MAX_SAMPLED_POINTS = 50_000
MAX_SCATTER_POINTS = 1500
MAX_HEATMAP_ROWS = 8
MAX_HEATMAP_GROUPS = 4
MAX_FACTOR_LEVELS = 500


def iter_covariate_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    """Yield the lift, correlation and ANOVA figures that the data supports. Large panels are sampled."""
    panel = analysis_input.panel
    yield from _iter_lift_figures(replace(analysis_input, panel=_sample_series(panel)), panel.series_count)

    series_indices, period_indices = _sample_observed_cells(panel)
    sales = panel.values[series_indices, period_indices].astype(float)
    points = _build_point_table(panel, sales, series_indices, period_indices)
    if "Sales" in points and points.shape[1] > 1:
        yield from _iter_correlation_figures(points, analysis_input.covariate_name)
    yield from _iter_anova_figures(sales, _build_factors(analysis_input, series_indices, period_indices))


def find_numeric_covariates(panel: Panel) -> list[Covariate]:
    """Return the covariates that are neither categorical nor binary. Binary ones are analysed by their lift."""
    return [covariate for covariate in panel.covariates if not (covariate.labels or _is_binary(covariate))]


def iter_event_masks(panel: Panel) -> Iterator[tuple[str, EffectType, Bools]]:
    """Yield the name, effect type and active mask of each holiday, promotion and binary covariate.

    A mask has one column per history period, and either one row for all series or one row per sampled series.
    """
    panel = _sample_series(panel)
    period_indices = np.arange(panel.history_length)
    for event in panel.events:
        series_mask = np.ones((1, 1), bool) if event.series_mask is None else event.series_mask[:, None]
        yield event.name, EffectType.HOLIDAY, series_mask & panel.build_event_mask(event)[period_indices]
    series_indices = np.arange(panel.series_count)[:, None]
    for covariate in panel.covariates:
        effect_type = infer_effect_type(covariate.name)
        is_event_type = effect_type in (EffectType.HOLIDAY, EffectType.PROMOTION)
        if _is_binary(covariate) or (is_event_type and not covariate.labels):
            yield covariate.name, effect_type, covariate.get_values(series_indices, period_indices) > 0


def build_histogram(values: np.ndarray, x_label: str) -> Graph:
    """Return the percentage of ``values`` in each of √n bins, with a minimum of 5 bins and a maximum of 40."""
    bin_count = int(np.clip(np.sqrt(len(values)), 5, 40))
    counts, edges = np.histogram(values.astype(float), bin_count)
    bin_centres = (edges[:-1] + edges[1:]) / 2
    bars = Trace("Share", bin_centres, 100 * counts / len(values), style="bars")
    return Graph([bars], x_label=x_label, y_label="% of values")


def _is_binary(covariate: Covariate) -> bool:
    """Return whether ``covariate`` is numeric and a sample of its rows contains only 0, 1 and NaN."""
    row_stride = 1 + len(covariate.values) // 200
    sample = covariate.values[::row_stride]
    return not covariate.labels and bool(((sample == 0) | (sample == 1) | np.isnan(sample)).all())


def _sample_series(panel: Panel) -> Panel:
    """Return a reproducible sample of as many series as fit in ``MAX_SAMPLED_CELLS``, and at least one."""
    sample_size = max(1, MAX_SAMPLED_CELLS // panel.history_length)
    if sample_size >= panel.series_count:
        return panel
    series_indices = np.random.default_rng(0).choice(panel.series_count, sample_size, replace=False)
    return panel.select_series(np.sort(series_indices))


def _sample_observed_cells(panel: Panel) -> tuple[Ints, Ints]:
    """Return the series and period indices of a reproducible sample of up to ``MAX_SAMPLED_POINTS`` observations."""
    sample_size = min(MAX_SAMPLED_POINTS, panel.values.size)
    flat_indices = np.random.default_rng(0).choice(panel.values.size, sample_size, replace=False)
    is_observed = ~np.isnan(panel.values.ravel()[flat_indices])
    return np.divmod(flat_indices[is_observed], panel.history_length)


def _iter_lift_figures(sampled_input: AnalysisInput, total_series_count: int) -> Iterator[Figure]:
    """Yield a heatmap of the largest lifts, if any. ``total_series_count`` is the count before sampling."""
    panel = sampled_input.panel
    lifts = _compute_lifts(sampled_input)
    lifts = lifts[lifts["Overall"].notna()]
    if lifts.empty:
        return
    row_order = np.argsort(-lifts["Overall"].abs().to_numpy(), kind="stable")
    columns = ["Overall"]
    if sampled_input.level.group_count > 1:
        columns.extend(sampled_input.group_totals.index[:MAX_HEATMAP_GROUPS])
    lifts = lifts.iloc[row_order[:MAX_HEATMAP_ROWS]][columns]

    change = format_relative_change(1 + lifts.iat[0, 0])
    caption = f"{lifts.index[0]} sells {change} than the ordinary {panel.period.noun}s around it."
    if panel.series_count < total_series_count:
        caption += f" From a sample of {format_localized(panel.series_count)} series."
    heatmap = Heatmap(lifts, format_spec="+z.0%", is_diverging=True)
    yield Figure("Lift of holidays and promotions", caption, heatmap)


def _compute_lifts(analysis_input: AnalysisInput) -> pd.DataFrame:
    """Return actual / baseline - 1, with one row per event, an "Overall" column and one column per group."""
    panel = analysis_input.panel
    level = analysis_input.level
    stride = panel.period.season_length if panel.period.duration_days < 7 else 1
    group_sales = level.sum_by_group(panel.values)
    totals_by_event: dict[str, Floats] = {}
    for name, _, is_active in iter_event_masks(panel):
        if not is_active.any():
            continue
        if len(is_active) == 1:
            totals = compute_lift_totals(group_sales, is_active, stride)
        else:
            totals = level.sum_by_group(compute_lift_totals(panel.values, is_active, stride))
        totals_by_event[name] = totals_by_event.get(name, 0) + totals

    lifts_by_event = {}
    for name, totals in totals_by_event.items():
        actuals, baselines = np.vstack([totals.sum(axis=0), totals]).T
        lifts_by_event[name] = divide_safely(actuals, baselines) - 1
    return pd.DataFrame(lifts_by_event, index=["Overall", *level.format_group_names(panel.labels)]).T


def _build_point_table(
    panel: Panel, sales: Floats, series_indices: Ints, period_indices: Ints
) -> pd.DataFrame:
    """Return the numeric covariates and "Sales" at the sampled cells, without constant columns.

    Sales and prices are relative to their series' mean, so that large and small series can share a chart.
    """
    series_means = compute_observed_mean(np.abs(panel.values))[series_indices]
    columns = {
        covariate.name: _normalize_if_price(covariate, panel).get_values(series_indices, period_indices)
        for covariate in find_numeric_covariates(panel)
    }
    columns["Sales"] = divide_safely(sales, series_means)
    points = pd.DataFrame(columns)
    # A single sale in an intermittent series can be hundreds of times the series' mean.
    lower_limit, upper_limit = points["Sales"].quantile([0.002, 0.998])
    points["Sales"] = points["Sales"].clip(lower_limit, upper_limit)
    return points.loc[:, points.nunique() > 1]


def _normalize_if_price(covariate: Covariate, panel: Panel) -> Covariate:
    if infer_effect_type(covariate.name) is EffectType.PRICE:
        return covariate.normalize_by_mean(panel.history_length)
    return covariate


def _iter_correlation_figures(points: pd.DataFrame, selected_name: str | None) -> Iterator[Figure]:
    """Yield a scatter plot and a histogram of one covariate, and then the correlation matrix.

    The covariate is ``selected_name`` if ``points`` has it, and otherwise the one most correlated with sales.
    """
    correlations = points.corr()
    strengths = correlations["Sales"].drop("Sales").fillna(0).abs()
    ranked_names = strengths.sort_values(ascending=False, kind="stable").index
    name = str(selected_name if selected_name in ranked_names else ranked_names[0])
    x_label = f"{name}, against its average" if infer_effect_type(name) is EffectType.PRICE else name

    correlation = np.nan_to_num(correlations.at[name, "Sales"])
    yield _build_scatter_figure(points, name, correlation, x_label)
    yield _build_distribution_figure(points[name].dropna().to_numpy(), name, x_label)

    columns = ["Sales", *ranked_names[: MAX_HEATMAP_ROWS - 2]]
    caption = f"{ranked_names[0]} goes most closely with sales. That does not make it the cause."
    heatmap = Heatmap(correlations.loc[columns, columns], format_spec="z.2f", is_diverging=True)
    yield Figure("Correlations", caption, heatmap)


def _build_scatter_figure(points: pd.DataFrame, name: str, correlation: float, x_label: str) -> Figure:
    if abs(correlation) < 0.1:
        relation = "hardly move with"
    elif correlation > 0:
        relation = "rise with"
    else:
        relation = "fall with"
    caption = f"Sales {relation} {name}: the correlation is {format_localized(correlation, '.2f')}."
    pairs = points[[name, "Sales"]].dropna().head(MAX_SCATTER_POINTS)
    trace = Trace("Periods", pairs[name].to_numpy(), pairs["Sales"].to_numpy(), style="dots")
    graph = Graph([trace], x_label=x_label, y_label="Times the series' average")
    return Figure(f"Sales against {name}", caption, graph)


def _build_distribution_figure(values: Floats, name: str, x_label: str) -> Figure:
    p5, p95 = map(format_amount, np.percentile(values, [5, 95]))
    caption = f"Nine values in ten lie from {p5} to {p95}. The top 1% is not drawn."
    histogram = build_histogram(values[values <= np.percentile(values, 99)], x_label)
    return Figure(f"How {name} is spread", caption, histogram)


def _build_factors(
    analysis_input: AnalysisInput, series_indices: Ints, period_indices: Ints
) -> dict[str, Ints]:
    """Return the sampled cells' category codes for each label column, categorical covariate and calendar field."""
    panel = analysis_input.panel
    factors = {str(name): pd.factorize(column)[0][series_indices] for name, column in panel.labels.items()}
    for covariate in panel.covariates:
        if covariate.labels:
            # Code 0 represents a missing value.
            codes = covariate.get_values(series_indices, period_indices) + 1
            factors[covariate.name] = np.nan_to_num(codes).astype(int)
    if panel.period.duration_days < 7:
        factors["weekday"] = analysis_input.dates.day_of_week.to_numpy()[period_indices]
    factors["month"] = analysis_input.dates.month.to_numpy()[period_indices]
    return factors


def _iter_anova_figures(sales: Floats, factors: dict[str, Ints]) -> Iterator[Figure]:
    """Yield a ranking of ``factors`` by η², unless all of them are constant or have too many levels."""
    max_levels = min(MAX_FACTOR_LEVELS, len(sales) / 2)
    eta_squared = {}
    p_values = {}
    for name, codes in factors.items():
        if 1 < len(np.unique(codes)) <= max_levels:
            eta_squared[name], p_values[name] = compute_anova(sales, codes)
    if not eta_squared:
        return
    ranking = pd.Series(eta_squared).sort_values(ascending=False)
    top_factor = ranking.index[0]
    significance = (
        "more than chance would" if p_values[top_factor] < 0.05 else "though chance could do as much"
    )
    caption = f"On its own, {top_factor} explains {ranking.iloc[0]:.0%} of how sales differ, {significance}."
    yield Figure("What explains sales (ANOVA, η²)", caption, Ranking(ranking[:10], format_spec=".1%"))
