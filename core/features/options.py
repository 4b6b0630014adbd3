"""The hyperparameters that enable and configure the features of a global model."""

from dataclasses import dataclass
from typing import Annotated, Literal

from core.common.parameters import Param
from core.features.covariates import FEATURES_SECTION, CovariateOptions

HISTORY_SECTION = "History features"


@dataclass(frozen=True)
class FeatureOptions(CovariateOptions):
    changes: Annotated[
        bool,
        Param("Price and promotion changes", "Each against its recent average.", section=FEATURES_SECTION),
    ] = True
    date_parts: Annotated[
        bool, Param("Date parts", "Weekday, weekend, day, month and so on.", section=FEATURES_SECTION)
    ] = True
    fourier: Annotated[
        int,
        Param(
            "Fourier terms",
            "Pairs of smooth waves for the yearly and weekly cycles.",
            minimum=0,
            maximum=26,
            section=FEATURES_SECTION,
        ),
    ] = 0
    attributes: Annotated[
        bool, Param("Keys and attributes", "Such as the store and its size.", section=FEATURES_SECTION)
    ] = True
    select_features: Annotated[
        bool,
        Param(
            "Forward selection",
            "Adds kinds of feature one by one, while they help on later periods.",
            section=FEATURES_SECTION,
        ),
    ] = False
    history: Annotated[
        bool,
        Param(
            "Use past sales", "Off leaves only the calendar, drivers and attributes.", section=HISTORY_SECTION
        ),
    ] = True
    lags: Annotated[
        tuple[int, ...] | None,
        Param(
            "Lags",
            "Sales this many periods back, such as 1, 7, 52.",
            minimum=1,
            maximum=10_000,
            section=HISTORY_SECTION,
        ),
    ] = None
    windows: Annotated[
        tuple[int, ...] | None,
        Param(
            "Rolling windows",
            "Their lengths, such as 3, 7, 28.",
            minimum=1,
            maximum=1000,
            section=HISTORY_SECTION,
        ),
    ] = None
    statistics: Annotated[
        tuple[Literal["mean", "median", "min", "max", "std"], ...],
        Param(
            "Rolling statistics",
            "Worked out over each window; std is the deviation.",
            section=HISTORY_SECTION,
        ),
    ] = ("mean",)
    seasonal: Annotated[
        bool,
        Param("Earlier seasons", "The same weekday, or time of year, in the past.", section=HISTORY_SECTION),
    ] = True
    expanding: Annotated[
        bool, Param("Expanding mean", "The mean of all sales so far.", section=HISTORY_SECTION)
    ] = False
    ewm: Annotated[
        tuple[float, ...],
        Param(
            "Weighted means (EWM)",
            "Their smoothing rates, such as 0.1, 0.5.",
            minimum=0.001,
            maximum=1,
            section=HISTORY_SECTION,
        ),
    ] = ()
    holt_winters: Annotated[
        bool, Param("Holt-Winters fit", "Its forecast, as a feature.", section=HISTORY_SECTION)
    ] = False
