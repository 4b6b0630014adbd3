"""Ends a series' plan, at once or over some days."""

from itertools import pairwise

import numpy as np

from core.pipeline.planning_config import Override
from core.pipeline.scopes import OPEN_END_DATE, Scope
from core.planning.plan import Plan
from core.timeseries.dates import DAY

END_OF_LIFE_REASON = "End of life"


def build_phase_out(plan: Plan, scope: Scope, last_day: np.datetime64, ramp_days: int) -> list[Override]:
    """Return overrides that lower the plan in a straight line, to zero at the end of ``last_day``."""
    stop = (last_day + DAY).astype("datetime64[s]")
    start = max(stop - ramp_days * DAY, plan.actuals_end)
    edges = np.unique(plan.panel.period_edges.clip(start, stop)) if start < stop else np.array([stop])
    overrides = [
        Override(
            scope,
            str(first),
            str(last),
            "percent",
            float(100 * ((stop - first) + (stop - last)) / DAY / (2 * ramp_days) - 100),
            END_OF_LIFE_REASON,
        )
        for first, last in pairwise(edges)
    ]
    return [*overrides, Override(scope, str(stop), OPEN_END_DATE, "end", reason=END_OF_LIFE_REASON)]
