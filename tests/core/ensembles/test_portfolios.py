import numpy as np
import pytest

from core.common.progress import Progress
from core.ensembles.evidence import learn_member_weights
from core.ensembles.members import EnsembleMember, backtest_members
from core.ensembles.patterns import Pattern, get_panel_statistics
from core.ensembles.portfolios import Portfolio, select_portfolio
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import build_rolling_windows
from core.models.base import Objective
from core.models.baseline.moving_average import MovingAverage
from core.models.baseline.naive import Naive
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.timeseries.calendar import Period
from tests.helpers import make_panel

MONTHS = np.arange(48)
PROMOTIONS = np.random.default_rng(1).random(54) < 0.25
# The series at each index shows only the pattern at that index.
PATTERNS = (Pattern.TREND, Pattern.YEARLY_SEASON, Pattern.COVARIATE_EFFECT)
PATTERNED_MEANS = [100 + 5 * MONTHS, 100 + 50 * np.sin(MONTHS * np.pi / 6), 100 + 100 * PROMOTIONS[:48]]


def make_patterned_panel(flat_series_count):
    means = np.vstack([*PATTERNED_MEANS, np.full((flat_series_count, 48), 100)])
    promotions = np.outer(np.arange(len(means)) == 2, PROMOTIONS)
    return make_panel(
        np.random.default_rng(0).normal(means, 5), 6, Period.MONTH, covariates={"promo": promotions}
    )


def get_prior_weights(panel):
    portfolio = select_portfolio(panel, Objective.SQUARED, "standard")
    return {member.id: weights for member, weights in portfolio.prior_weights.items()}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_get_panel_statistics_finds_pattern_only_in_series_that_has_it(pattern):
    strengths = get_panel_statistics(make_patterned_panel(3)).strengths[pattern]
    assert np.flatnonzero(strengths > 0.4).tolist() == [PATTERNS.index(pattern)]


@pytest.mark.parametrize("flat_series_count", [1, 30_000])
def test_select_portfolio_withholds_weight_from_members_that_cannot_express_pattern(flat_series_count):
    weights = get_prior_weights(make_patterned_panel(flat_series_count))
    assert weights["ets"][2] < 0.05 < 0.15 < weights["ets"][3]
    assert (
        weights["direct_lightgbm"][0] / weights["ets"][0]
        < 0.5 * weights["direct_lightgbm"][3] / weights["ets"][3]
    )


def test_select_portfolio_with_peak_repeated_in_fourteen_months_prefers_last_year():
    values = np.random.default_rng(0).normal(np.where(np.arange(14) % 12 == 1, 1500, 300), 15)
    assert get_prior_weights(make_panel(values, 12, Period.MONTH))["pooled_seasonal"].item() > 0.75


def learn_weights(means, models):
    cache = ForecastCache(make_panel(np.random.default_rng(0).normal(means, 2), 6, Period.MONTH), None)
    members = [EnsembleMember(model.name, model.title, model) for model in models]
    portfolio = Portfolio(
        "", dict.fromkeys(members, np.ones(len(means))), np.full(len(means), 1 / len(means))
    )
    windows = build_rolling_windows(cache.panel, 2)
    backtest = backtest_members(cache, members, cache.future_window, windows, Progress())
    learnt = learn_member_weights(portfolio, backtest, Progress())
    return {member.id: weights for member, weights in learnt.point_weights.items()}


def test_learn_member_weights_gives_series_unlike_its_panel_its_own_best_member():
    weights = learn_weights(
        np.vstack([PATTERNED_MEANS[0], np.tile(PATTERNED_MEANS[1], (5, 1))]), [Naive(), SeasonalNaive()]
    )
    assert weights["naive"][0] > 0.5
    assert weights["naive"][1:].max() < 0.02


def test_learn_member_weights_omits_member_that_is_poor_on_every_series():
    weights = learn_weights(np.tile(PATTERNED_MEANS[1], (5, 1)), [MovingAverage(), SeasonalNaive()])
    assert list(weights) == ["seasonal_naive"]
