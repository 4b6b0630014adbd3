"""A forecast result with the overrides and new items of a ``PlanConfig`` applied."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.common.arrays import Floats
from core.common.notices import InputError
from core.pipeline.planning_config import Decision, PlanConfig
from core.pipeline.result import ForecastResult
from core.pipeline.scopes import parse_timestamp
from core.planning.base_plan import BasePlan, build_base_plan
from core.planning.overrides import AdjustedForecast
from core.timeseries.calendar import Calendar, Period
from core.timeseries.fiscal_calendar import DateRanges, FiscalCalendar, build_calendar_ranges
from core.timeseries.history_query import build_total_range
from core.timeseries.panel import Panel

_STANDARD_PERIODS = (Period.DAY, Period.WEEK, Period.MONTH, Period.QUARTER, Period.YEAR)


@dataclass(frozen=True, eq=False)
class Plan:
    base_plan: BasePlan
    plan_config: PlanConfig
    # The forecast under an earlier configuration, which saves applying the overrides that both begin with.
    previous_forecast: AdjustedForecast | None = None

    def apply_config(self, plan_config: PlanConfig) -> Plan:
        """Return the plan for ``plan_config``, reusing ``base_plan`` if its inputs are unchanged."""
        if _get_base_plan_inputs(plan_config) == _get_base_plan_inputs(self.plan_config):
            return Plan(
                self.base_plan, plan_config, vars(self).get("adjusted_forecast", self.previous_forecast)
            )
        return build_plan(self.result, plan_config)

    def apply_validated_config(self, plan_config: PlanConfig) -> Plan:
        """Return the plan for ``plan_config``, or raise InputError if a newly added decision cannot be applied."""
        plan = self.apply_config(plan_config)
        existing_ids = set(map(id, self.decisions)) if plan.skipped_decisions else set()
        for decision, cause in plan.skipped_decisions:
            if id(decision) not in existing_ids:
                raise InputError(f"Nothing was changed. {decision}. {cause}")
        return plan

    @property
    def result(self) -> ForecastResult:
        return self.base_plan.result

    @property
    def panel(self) -> Panel:
        return self.base_plan.panel

    @property
    def is_adjusted(self) -> bool:
        return bool(self.decisions)

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """Everything that changes the forecast, in the order of application."""
        config = self.plan_config
        events = (event for event in config.events if parse_timestamp(event.stop) > self.actuals_end)
        return (*config.new_items, *config.adopted_scenarios, *events, *config.overrides)

    @cached_property
    def adjusted_forecast(self) -> AdjustedForecast:
        return AdjustedForecast(self.base_plan, self.plan_config.overrides, self.previous_forecast)

    @cached_property
    def values(self) -> Floats:
        """The adjusted forecast as series × ``panel.horizon``. Without decisions, it is the model's forecast."""
        if not self.is_adjusted:
            return self.base_plan.base_values
        return self.adjusted_forecast.reduce_by_period(self.adjusted_forecast.values)

    @property
    def skipped_decisions(self) -> list[tuple[Decision, str]]:
        return [*self.base_plan.skipped_decisions, *self.adjusted_forecast.skipped_overrides]

    @property
    def horizon_start(self) -> np.datetime64:
        return self.panel.period_edges[self.panel.history_length]

    @property
    def actuals_end(self) -> np.datetime64:
        """Where the outlook passes from actuals to forecast. It is after ``horizon_start`` if a period has begun."""
        return self.result.dataset.actuals_end

    @property
    def horizon_end(self) -> np.datetime64:
        return self.panel.period_edges[self.panel.history_length + self.result.dataset.horizon]

    @property
    def available_periods(self) -> list[Period]:
        """The periods that the plan can be aggregated to: the panel's period and each longer standard one."""
        panel_period = self.panel.period
        longer_periods = (
            period for period in _STANDARD_PERIODS if period.duration_days > panel_period.duration_days
        )
        return [panel_period, *longer_periods]

    def build_date_ranges(self, period: Period, start: np.datetime64 | None = None) -> DateRanges:
        """Return the fiscal ranges that cover ``start`` (by default ``actuals_end``) to ``horizon_end``."""
        start = self.actuals_end if start is None else start
        return self.plan_config.finance.fiscal_calendar.build_date_ranges(
            self.panel.calendar, period, start, self.horizon_end
        )

    def build_horizon_range(self, max_period_count: int | None = None) -> DateRanges:
        """Return the horizon as a single date range, limited to its first ``max_period_count`` periods."""
        panel = self.panel
        period_count = min(self.result.dataset.horizon, max_period_count or panel.horizon)
        return build_total_range(panel, panel.history_length, panel.history_length + period_count)

    def build_calendar_ranges(
        self,
        period: Period | None = None,
        start: np.datetime64 | None = None,
        end: np.datetime64 | None = None,
    ) -> DateRanges:
        """Return date ranges that ignore the fiscal calendar. By default, they are the periods of the horizon."""
        calendar = Calendar.create_default(period) if period else self.panel.calendar
        start = self.horizon_start if start is None else start
        end = self.horizon_end if end is None else end
        if period and self.panel.period is Period.FISCAL:
            # Calendar quarters would split the data's own periods.
            return FiscalCalendar().build_date_ranges(self.panel.calendar, period, start, end)
        return build_calendar_ranges(calendar, start, end)


def build_plan(result: ForecastResult, plan_config: PlanConfig) -> Plan:
    return Plan(build_base_plan(result, plan_config), plan_config)


def _get_base_plan_inputs(plan_config: PlanConfig) -> tuple[object, ...]:
    finance = plan_config.finance
    column_names = finance.price_column, finance.cost_column, finance.revenue_column
    return (
        plan_config.new_items,
        plan_config.events,
        plan_config.adopted_scenarios,
        column_names,
        finance.past_unit_values,
    )
