"""Classes the series by their share of sales (A, B, C) and by how much their sales vary (X, Y, Z)."""

import numpy as np

from core.common.arrays import Floats, compute_observed_mean, divide_safely
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan

# The largest series that make up the first share of the last year's sales are A, and up to the second B.
CUMULATIVE_SHARES = (0.8, 0.95)
# The limits of X and of Y, as the standard deviation over the mean of a period's units.
VARIATION_LIMITS = (0.5, 1.0)


def get_money_measure(plan: Plan) -> Measure:
    return plan.base_plan.measures[:2][-1]


def classify_series(plan: Plan) -> np.ndarray:
    """Return each series' class, such as "AX". A series without sales in the last year is "CZ"."""
    panel = plan.panel
    start = max(0, panel.history_length - max(panel.period.periods_per_year, 4))
    edges = panel.history_edges[[start, -1]]
    amounts = plan.base_plan.sum_actuals(get_money_measure(plan), np.arange(panel.series_count), edges)
    amounts = np.fmax(amounts[:, 0], 0)
    order = np.argsort(-amounts, kind="stable")
    shares_before = np.empty(len(amounts))
    shares_before[order] = divide_safely(amounts[order].cumsum() - amounts[order], amounts.sum(), 1)
    units = panel.values[:, start:]
    means = compute_observed_mean(units)
    variations: Floats = divide_safely(
        compute_observed_mean((units - means[:, None]) ** 2) ** 0.5, abs(means), np.inf
    )
    sizes = np.array(list("ABC"))[np.searchsorted(CUMULATIVE_SHARES, shares_before + 1e-9, "right")]
    return np.strings.add(sizes, np.array(list("XYZ"))[np.searchsorted(VARIATION_LIMITS, variations)])


def compute_class_mask(plan: Plan, letters: str) -> np.ndarray | None:
    """Mark the series whose class has ``letters``, such as "A", "Z" or "BX". None stands for every series."""
    return np.strings.find(classify_series(plan), letters) >= 0 if letters else None
