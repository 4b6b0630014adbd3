import numpy as np
import pytest
from scipy import stats

from core.replenishment.demand import DemandForecast
from core.replenishment.policy import (
    OrderObjective,
    Policy,
    Supply,
    compute_critical_ratios,
    compute_requirements,
    round_to_packs,
)


def build_demand(mean, deviation, is_whole=False, correlation=0.0, period_count=12):
    shape = np.size(mean), period_count
    means, deviations = (
        np.broadcast_to(np.reshape(each, (-1, 1)), shape).astype(float) for each in (mean, deviation)
    )
    return DemandForecast(means, deviations, np.zeros(shape), np.full(shape[0], is_whole), correlation)


def compute_need(
    demand, lead_time, review_period, target, objective=OrderObjective.CYCLE_SERVICE, supply=None
):
    count = len(demand.means)
    policy = Policy(*(np.broadcast_to(each, count) for each in (lead_time, review_period, objective, target)))
    return compute_requirements(demand, supply or Supply(np.zeros(count), has_backorders=True), policy).needs


@pytest.mark.parametrize(
    ("lead_time", "review_period", "service_level", "expected_level"),
    # mean × (L + R) + z × deviation × √(L + R), with a mean of 100 and a deviation of 20.
    [
        (3, 1, 0.95, 465.8),
        (0, 1, 0.9, 125.6),
        (2, 4, 0.98, 700.6),
        (10, 2, 0.9, 1288.8),
        (1.5, 1, 0.95, 302.0),
    ],
)
def test_normal_order_up_to_level_matches_the_textbook(
    lead_time, review_period, service_level, expected_level
):
    need = compute_need(build_demand(100, 20), lead_time, review_period, service_level)[0]
    mean = 100 * (lead_time + review_period)
    assert need - mean == pytest.approx(expected_level - mean, rel=0.03)


def test_correlated_errors_widen_the_buffer_as_the_variance_of_a_sum_does():
    need = compute_need(build_demand(100, 10, correlation=0.5), 3, 1, 0.95)[0]
    assert need - 400 == pytest.approx(1.645 * 10 * np.sqrt(4 + 12 * 0.5), rel=0.03)


@pytest.mark.parametrize(("mean", "service_level"), [(0.1, 0.95), (0.5, 0.9), (1, 0.95), (2, 0.9), (4, 0.8)])
def test_poisson_base_stock_matches_the_poisson_table(mean, service_level):
    need = compute_need(build_demand(mean, np.sqrt(mean), is_whole=True), 2, 1, service_level)[0]
    assert need == stats.poisson.ppf(service_level, 3 * mean)


def test_fill_rate_matches_the_normal_loss_function():
    # The shortage allowed is 1% of 100, so the loss is 1 / 40 = 0.025, at z = 1.569.
    need = compute_need(build_demand(100, 20), 3, 1, 0.99, OrderObjective.FILL_RATE)[0]
    assert need - 400 == pytest.approx(1.569 * 40, rel=0.03)


def test_costs_give_the_newsvendor_quantity():
    ratio = compute_critical_ratios(0.2, 1.0, 1)
    need = compute_need(build_demand(100, 20), 0, 1, ratio, OrderObjective.COST)[0]
    assert need == pytest.approx(100 + 0.967 * 20, abs=0.3)


def test_costs_order_less_where_leftover_stock_would_not_sell_later():
    steady = build_demand(100, 20)
    ending = build_demand(100, 20)
    ending.means[:, 1:] = ending.deviations[:, 1:] = 0
    steady_need, ending_need = (
        compute_need(demand, 0, 1, 0.8, OrderObjective.COST)[0] for demand in (steady, ending)
    )
    # F × (1 + 0.2 × 4) = 0.8
    assert ending_need == pytest.approx(stats.norm.ppf(0.8 / 1.8, 100, 20), abs=0.3)
    assert steady_need > ending_need + 10


@pytest.mark.parametrize(("has_backorders", "expected_need"), [(False, 100), (True, 270)])
def test_demand_lost_before_the_arrival_is_not_replaced(has_backorders, expected_need):
    supply = Supply(np.array([30.0]), has_backorders=has_backorders)
    assert compute_need(build_demand(100, 0), 2, 1, 0.95, supply=supply) == [expected_need]


@pytest.mark.parametrize(("due_time", "expected_need"), [(0, 50), (1.5, -100), (2.5, 50), (3, 100)])
def test_open_order_counts_from_its_due_time(due_time, expected_need):
    supply = Supply(np.zeros(1), np.array([0]), np.array([due_time]), np.array([250.0]))
    assert compute_need(build_demand(100, 0), 2, 1, 0.95, supply=supply) == [expected_need]


@pytest.mark.parametrize("seed", range(3))
def test_quantities_are_the_least_whole_packs_that_meet_the_need_and_the_minimum(seed):
    rng = np.random.default_rng(seed)
    needs, minimums = rng.normal(20, 40, 500).round(2), rng.choice([0, 5, 48, 50], 500)
    packs = rng.choice([0.25, 1, 6, 12], 500)
    quantities = round_to_packs(needs, minimums, packs)
    assert ((quantities > 0) == (needs > 0)).all()
    assert (quantities % packs == 0).all()
    lower_limits = np.maximum(needs, minimums)
    assert ((lower_limits <= quantities) & (quantities < lower_limits + packs))[needs > 0].all()


@pytest.mark.parametrize("objective", OrderObjective)
@pytest.mark.parametrize("has_backorders", [False, True])
def test_need_rises_with_the_target_and_falls_with_stock_and_open_orders(objective, has_backorders):
    rng = np.random.default_rng(objective)
    means = rng.lognormal(1, 2, 60)
    demand = build_demand(means, np.sqrt(means) + rng.uniform(0, 1, 60) * means, True, 0.2)
    lead_times, stock = rng.choice([0, 1, 2.5, 9], 60), (means * rng.uniform(0, 4, 60)).round()

    def compute_needs(target=0.9, added_stock=0, added_order=0):
        supply = Supply(stock + added_stock, has_backorders=has_backorders)
        supply = supply.add_orders(lead_times / 2, np.full(60, added_order))
        return compute_need(demand, lead_times, 2, target, objective, supply)

    needs, tolerance = compute_needs(), 1e-3 * (1 + means)
    for larger, smaller in (
        (compute_needs(target=0.97), needs),
        (needs, compute_needs(added_stock=3)),
        (needs, compute_needs(added_order=5)),
    ):
        assert (larger >= smaller - tolerance).all()
        assert larger.sum() > smaller.sum()
