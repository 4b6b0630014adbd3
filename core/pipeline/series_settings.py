"""What a planner records about particular series, besides overrides: corrections, models, events and notes."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from core.common.arrays import Bools, Floats
from core.common.formatting import format_localized
from core.common.parameters import format_changed_settings
from core.models.base import Model
from core.pipeline.scopes import Scope, format_date_range, format_label, format_scope
from core.timeseries.dates import Dates

type CorrectionAction = Literal["ignore", "keep", "set", "add", "percent"]


@dataclass(frozen=True)
class HistoryCorrection:
    """Changes what the models learn from, in each period from ``start`` to ``stop``. The actuals never change.

    "ignore" hides the values, and "keep" protects them from the automatic corrections. The other actions change
    each period's total over ``scope`` by ``amount``.
    """

    scope: Scope
    start: str
    stop: str
    action: CorrectionAction
    amount: float = 0.0
    note: str = ""

    @property
    def action_label(self) -> str:
        return {
            "ignore": "Not learnt from",
            "keep": "Learnt from as it is",
            "set": f"Learnt as {format_localized(self.amount, ',.12g')}",
            "add": f"Changed by {format_localized(self.amount, '+,.12g')}",
            "percent": f"Changed by {format_localized(self.amount, '+,.12g')}%",
        }[self.action]

    def __str__(self) -> str:
        return f"{self.action_label}: {format_scope(self.scope)}, {format_date_range(self.start, self.stop)}"


@dataclass(frozen=True)
class ModelPin:
    """The series in ``scope`` are forecast by ``model``, which is fitted to them alone."""

    scope: Scope
    model: Model

    def __str__(self) -> str:
        return f"{describe_model_settings(self.model)} for {format_scope(self.scope)}"


@dataclass(frozen=True)
class PlannedEvent:
    """Its past days are not learnt from, and its future days are raised by ``uplift_percent``.

    If that is None, the uplift is measured on the past events with the same name.
    """

    name: str
    scope: Scope
    start: str
    stop: str
    uplift_percent: float | None = None

    def __str__(self) -> str:
        return f"{self.name}: {format_scope(self.scope)}, {format_date_range(self.start, self.stop)}"


@dataclass(frozen=True)
class Elasticity:
    """In a scenario, the units of ``scope`` are proportional to the price raised to ``value``."""

    scope: Scope
    value: float


@dataclass(frozen=True, eq=False)
class AdoptedScenario:
    """A scenario that is part of the plan. Its arrays are the rows of ``keys`` × the periods between ``bounds``."""

    name: str
    keys: pd.DataFrame
    bounds: Dates
    # The scenario's units over the forecast's.
    factors: Floats
    # The new values by covariate name, with NaN where the scenario changes nothing.
    covariate_values: dict[str, Floats]
    # The scenario's units when it was adopted.
    units: Floats
    # Marks the cells whose new values the data has had since an update, so that the model may respond by itself.
    in_data_mask: Bools

    def __str__(self) -> str:
        return format_label("Scenario", self.name)


@dataclass(frozen=True)
class ReviewMark:
    """The note stays with the series. The tick holds only for the forecast that starts at ``reviewed_at``."""

    scope: Scope
    note: str = ""
    reviewed_at: str = ""


def describe_model_settings(model: Model) -> str:
    settings = format_changed_settings(model)
    return f"{model.title} ({settings})" if settings else model.title
