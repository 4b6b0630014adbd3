"""The models that Auto can use, each sized for the panel, with the patterns that it cannot express."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from core.ensembles.members import EnsembleMember
from core.ensembles.patterns import MIN_SEASONAL_YEARS, PanelStatistics, Pattern
from core.features.history import DEFAULT_ROLLING_WINDOWS, INTERMITTENT_SHARE
from core.models.base import Objective
from core.models.neural.neural import Neural
from core.models.pooled.pooled_boost import PooledBoost
from core.models.pooled.pooled_calendar import PooledCalendar
from core.models.pooled.pooled_seasonal import PooledSeasonal
from core.models.pretrained.chronos import Chronos
from core.models.pretrained.graph import PATCH_LENGTH
from core.models.pretrained.inference import MAX_HORIZON, count_tokens
from core.models.regression.linear import Linear
from core.models.statistical.ets import Ets
from core.models.statistical.theta import Theta
from core.models.trees.catboost import CatBoost
from core.models.trees.lightgbm import LightGBM
from core.models.trees.xgboost import XGBoost
from core.timeseries.calendar import Period

# The number of series that is sufficient to estimate shared effects.
MIN_POOLING_SERIES = 20
# A panel with this many observations gives each kind of learner half of its full weight.
TREE_OBSERVATION_COUNT = 500
NETWORK_OBSERVATION_COUNT = 4000
MIN_NETWORK_OBSERVATIONS = 3000
# Beyond this, its fit and its quantiles at every cutoff need more memory than a laptop can spare.
MAX_NETWORK_OBSERVATIONS = 20_000_000
ROWS_PER_SERIES = 2000
# In a blend, these are as accurate as the models' defaults, and take half the time.
DIRECT_LIGHTGBM = LightGBM(
    strategy="direct",
    early_stopping=0,
    max_rows=80_000,
    trees=100,
    learning_rate=0.09,
    leaves=31,
    min_leaf=40,
    column_share=0.5,
)
DIRECT_CATBOOST = CatBoost(strategy="direct", early_stopping=0, trees=150, learning_rate=0.12, max_depth=6)
RECURSIVE_LIGHTGBM = LightGBM(max_rows=120_000, leaves=31, column_share=0.5)
FAST_LIGHTGBM = replace(
    DIRECT_LIGHTGBM, max_rows=30_000, trees=60, learning_rate=0.12, min_leaf=20, column_share=0.7
)
# Chronos-2 takes time in proportion to its tokens. Its context shrinks to meet the first limit, and it is left
# out if even MIN_CONTEXT exceeds the second. Each backtest window has the third.
TARGET_TOKENS = 4000
MAX_TOKENS = 45_000
BACKTEST_TOKENS = 1200
MIN_CONTEXT = 128
MAX_CONTEXT = 1024


@dataclass(frozen=True)
class Candidate:
    """``member.weight`` is its prior weight for a series that shows none of ``unexpressed_patterns``."""

    member: EnsembleMember
    unexpressed_patterns: tuple[Pattern, ...] = ()
    # If set, the weight is in proportion to this pattern's strength, since the model expresses nothing else.
    required_pattern: Pattern | None = None


def iter_candidates(statistics: PanelStatistics, objective: Objective, is_quick: bool) -> Iterator[Candidate]:
    """The fastest are first, so that the first provisional forecast is available early."""
    yield from _iter_statistical_candidates(statistics, objective, is_quick)
    yield from _iter_tree_candidates(statistics, is_quick)
    if not is_quick and MIN_NETWORK_OBSERVATIONS <= statistics.observed_count <= MAX_NETWORK_OBSERVATIONS:
        weight = statistics.observed_count / (statistics.observed_count + NETWORK_OBSERVATION_COUNT)
        yield Candidate(
            EnsembleMember("neural", "neural network", Neural(), weight**2),
            _list_unlearnt_patterns(statistics),
        )


def create_pretrained_candidate(statistics: PanelStatistics, horizon: int) -> Candidate | None:
    """Return None if the panel is too large for it."""
    series_count = statistics.series_count
    patch_count = TARGET_TOKENS // series_count - count_tokens(0, horizon)
    context = int(np.clip(patch_count * PATCH_LENGTH, MIN_CONTEXT, MAX_CONTEXT))
    seen_length = min(context, statistics.history_length)
    token_count = count_tokens(seen_length, horizon)
    if series_count * token_count > MAX_TOKENS or horizon > MAX_HORIZON:
        return None
    model = Chronos(context=context, backtest_series=BACKTEST_TOKENS // token_count)
    # It repeats a season only after seeing it more than twice.
    has_seen_season = seen_length > MIN_SEASONAL_YEARS * statistics.period.periods_per_year
    unexpressed_patterns = (Pattern.SHORT_HISTORY, *(() if has_seen_season else (Pattern.YEARLY_SEASON,)))
    return Candidate(EnsembleMember("chronos", "Chronos-2", model, 1.25), unexpressed_patterns)


def _iter_statistical_candidates(
    statistics: PanelStatistics, objective: Objective, is_quick: bool
) -> Iterator[Candidate]:
    period_days = statistics.period.duration_days
    zero_share = statistics.compute_mean_strength(Pattern.INTERMITTENCY)
    # These models forecast the mean, which for an intermittent series is far from the median.
    mean_patterns = (Pattern.INTERMITTENCY,) if objective.targets_median else ()
    if period_days >= 7 and statistics.year_count > 1:
        seasonal = EnsembleMember(
            "pooled_seasonal", "pooled seasonal", PooledSeasonal(), 3 if _has_weekly_season(statistics) else 1
        )
        yield Candidate(seasonal, (Pattern.COVARIATE_EFFECT, Pattern.TREND), Pattern.YEARLY_SEASON)

    # With few periods in a year, there is little calendar to pool, unless each series is too sparse alone.
    calendar_weight = 1.5 if period_days < 7 else 1 if period_days < 28 else zero_share
    calendar = PooledCalendar(
        drivers=_select_drivers(statistics), rounds=2 if is_quick and zero_share > INTERMITTENT_SHARE else 4
    )
    calendar_patterns = (
        Pattern.TREND,
        *mean_patterns,
        *_list_unlearnt_patterns(statistics),
    )
    yield Candidate(
        EnsembleMember("pooled_calendar", "pooled calendar", calendar, calendar_weight), calendar_patterns
    )

    # Smoothing cannot estimate a season of hundreds of periods, and its level is noisy when sales are rare.
    smoothing_weight = (1 if period_days >= 28 else 0.4 if period_days >= 7 else 0.25) * (1 - zero_share)
    smoothing_patterns = (
        Pattern.COVARIATE_EFFECT,
        *mean_patterns,
        *((Pattern.YEARLY_SEASON,) if period_days < 28 else _list_unlearnt_patterns(statistics)),
    )
    if period_days >= 7:
        yield Candidate(EnsembleMember("theta", "Theta", Theta(), smoothing_weight), smoothing_patterns)
    if period_days >= 7 or not (is_quick or zero_share > INTERMITTENT_SHARE):
        yield Candidate(EnsembleMember("ets", "ETS", Ets(), smoothing_weight), smoothing_patterns)
    if period_days < 7 and statistics.series_count < MIN_POOLING_SERIES:
        regression = EnsembleMember("regression", "regression", Linear(penalty="lasso", trend=False), 0.75)
        yield Candidate(regression, (Pattern.TREND, *mean_patterns))


def _iter_tree_candidates(statistics: PanelStatistics, is_quick: bool) -> Iterator[Candidate]:
    """Trees cannot extrapolate, and they need many rows."""
    weight = statistics.observed_count / (statistics.observed_count + TREE_OBSERVATION_COUNT)
    # With a weekly season, they start from last year's values.
    patterns = (
        Pattern.TREND,
        *(() if _has_weekly_season(statistics) else _list_unlearnt_patterns(statistics)),
    )
    direct_member = _create_direct_member(statistics, is_quick)
    yield Candidate(replace(direct_member, weight=direct_member.weight * weight), patterns)
    is_daily = statistics.period.duration_days < 7
    # Fed back into its lags, a mean forecast looks nothing like the rare sales that the model was trained on.
    if is_quick or (
        is_daily and statistics.compute_mean_strength(Pattern.INTERMITTENCY) > INTERMITTENT_SHARE
    ):
        return
    if _has_weekly_season(statistics):
        member = EnsembleMember("xgboost", "XGBoost", XGBoost(drivers="commercial"), 1.25 * weight)
    elif is_daily:
        member = EnsembleMember(
            "recursive_xgboost", "recursive XGBoost", XGBoost(max_rows=100_000), 1.25 * weight
        )
    else:
        member = EnsembleMember("recursive_lightgbm", "recursive LightGBM", RECURSIVE_LIGHTGBM, weight)
    yield Candidate(member, patterns)


def _create_direct_member(statistics: PanelStatistics, is_quick: bool) -> EnsembleMember:
    if _has_weekly_season(statistics):
        booster = PooledBoost(max_rows=30_000, trees=40) if is_quick else PooledBoost(max_rows=150_000)
        return EnsembleMember("boosted_seasonal", "boosted seasonal", booster, 3)
    lightgbm = FAST_LIGHTGBM if is_quick else DIRECT_LIGHTGBM
    max_rows = max(10_000, ROWS_PER_SERIES * statistics.series_count)
    if statistics.period.duration_days >= 7:
        windows = DEFAULT_ROLLING_WINDOWS[statistics.period]
        lightgbm = replace(
            lightgbm,
            lags=(1, 2, 3),
            ewm=(0.1, 0.3, 0.6),
            windows=(*windows, 2 * windows[-1]),
            statistics=("mean", "std"),
            expanding=True,
        )
    if is_quick or statistics.period.duration_days >= 7:
        return EnsembleMember("direct_lightgbm", "direct LightGBM", lightgbm)
    if statistics.compute_mean_strength(Pattern.INTERMITTENCY) > INTERMITTENT_SHARE:
        # Rare sales carry little information per row.
        lightgbm = replace(lightgbm, max_rows=int(np.clip(max_rows, 50_000, 500_000)))
    elif statistics.year_count <= 1:
        # CatBoost's simpler trees overfit a short history less.
        catboost = replace(DIRECT_CATBOOST, max_rows=min(max_rows, lightgbm.max_rows))
        return EnsembleMember("direct_catboost", "direct CatBoost", catboost, 1.25)
    else:
        max_rows = min(max_rows, lightgbm.max_rows)
        lightgbm = replace(lightgbm, max_rows=max_rows, trees=150 + max_rows // 2000)
    return EnsembleMember("direct_lightgbm", "direct LightGBM", lightgbm)


def _list_unlearnt_patterns(statistics: PanelStatistics) -> tuple[Pattern, ...]:
    """Return what a model that estimates its seasons cannot express yet."""
    return () if statistics.has_repeated_year else (Pattern.YEARLY_SEASON,)


def _has_weekly_season(statistics: PanelStatistics) -> bool:
    return statistics.repeats_yearly and statistics.period is Period.WEEK


def _select_drivers(statistics: PanelStatistics) -> Literal["all", "commercial"]:
    """In seasonal weekly sales, a covariate such as temperature would only stand in for the season."""
    return "commercial" if _has_weekly_season(statistics) else "all"
