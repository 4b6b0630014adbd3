"""Command-line options that correspond to the settings of the Models page."""

import argparse
import math
from dataclasses import replace
from typing import get_args

from tqdm import tqdm

from core.common.notices import InputError, quote_text
from core.common.parameters import format_changed_settings
from core.common.progress import Progress
from core.ensembles.portfolios import Effort
from core.evaluation.metrics import METRICS
from core.evaluation.tuning import SearchMethod
from core.features.public_holidays import HolidayConfig
from core.pipeline.config import (
    MAX_WINDOWS,
    ForecastConfig,
    ModelSpec,
    append_model_spec,
    apply_model_setting,
    build_model_specs,
)
from core.pipeline.presets import PRESETS
from core.pipeline.registry import get_model_registry
from core.postprocessing.reconciliation import ReconciliationOption
from core.services.forecasting import ForecastService, apply_tuning, list_tunable_models
from desktop_app.cli.input_options import parse_iso_date

MAX_TUNING_SECONDS = 86_400


def build_model_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = parser.add_argument_group("models")
    group.add_argument(
        "--model",
        choices=list(get_model_registry()),
        action="append",
        default=[],
        metavar="NAME",
        help=f"may be repeated; one of {', '.join(get_model_registry())}",
    )
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="MODEL.PARAMETER=VALUE",
        help="a second xgboost is xgboost_2",
    )
    group.add_argument("--effort", choices=get_args(Effort), help="how hard Auto works; default: standard")
    group.add_argument(
        "--budget", type=int, metavar="SECONDS", help="the extra time for --effort thorough; default: 300"
    )
    group.add_argument(
        "--reconcile",
        choices=[name.replace("_", "-") for name in get_args(ReconciliationOption)],
        help="how totals are made; by default, Auto takes what backtests best and other models are summed",
    )
    group.add_argument("--preset", choices=list(PRESETS), help="a ready-made set of models")
    group.add_argument(
        "--use", metavar="MODEL", help="whose forecast to write; by default, the best on the leaderboard"
    )
    group.add_argument(
        "--windows",
        type=int,
        choices=range(MAX_WINDOWS + 1),
        metavar="N",
        help="backtest windows; 0 for none",
    )
    group.add_argument(
        "--tune",
        type=_parse_seconds,
        metavar="SECONDS",
        help="search the models' settings first, for this long in all",
    )
    group.add_argument(
        "--search",
        choices=get_args(SearchMethod),
        default="bayesian",
        help="how to tune; default: %(default)s",
    )
    group.add_argument(
        "--country",
        help="for public holidays: a country (Germany, DE), a subdivision (Bavaria, DE-BY), a column of them, or none",
    )
    group.add_argument(
        "--event",
        type=_parse_event,
        action="append",
        default=[],
        metavar="NAME=DATE",
        help="an event of your own",
    )
    group.add_argument(
        "--metric",
        type=str.lower,
        choices=list(METRICS),
        help="the error to aim for and report; by default, forecasts are unbiased",
    )
    return parser


def apply_model_options(config: ForecastConfig, options: argparse.Namespace) -> ForecastConfig:
    """Return ``config`` with the model options applied.

    Auto tunes its own members. If no option names a model, ``options`` is therefore modified in place:
    ``--tune`` becomes ``--effort thorough`` with the same time budget.
    """
    if options.tune and not (options.model or options.preset or options.set):
        options.effort = "thorough"
        options.budget = math.ceil(options.tune)
        options.tune = None
    model_specs = _select_model_specs(config, options)
    for setting in options.set:
        model_specs = apply_model_setting(model_specs, setting)
    if options.use and all(model_spec.label != options.use for model_spec in model_specs):
        raise InputError(f"{quote_text(options.use)} is not one of the chosen models.")
    config = _apply_effort_options(replace(config, model_specs=model_specs), options)

    preset = PRESETS.get(options.preset)
    default_selected_model = preset.selected_model if preset else config.selected_model
    country = options.country or config.holidays.country
    unique_events = tuple(dict.fromkeys([*config.holidays.custom_events, *options.event]))
    return replace(
        config,
        metric=options.metric or config.metric,
        reconciliation=options.reconcile.replace("-", "_") if options.reconcile else config.reconciliation,
        requested_window_count=config.requested_window_count if options.windows is None else options.windows,
        selected_model=options.use or default_selected_model,
        holidays=HolidayConfig(country, unique_events),
    )


def _select_model_specs(config: ForecastConfig, options: argparse.Namespace) -> tuple[ModelSpec, ...]:
    """Return the models of ``--preset`` and ``--model``, else those that ``--set`` implies, else ``config``'s."""
    registry = get_model_registry()
    preset = PRESETS.get(options.preset)
    model_specs = preset.model_specs if preset else ()
    for model_name in options.model:
        model_specs = append_model_spec(model_specs, registry[model_name]())
    if model_specs:
        return model_specs
    setting_labels = dict.fromkeys(setting.partition(".")[0].strip() for setting in options.set)
    if setting_labels.keys() <= {model_spec.label for model_spec in config.model_specs}:
        return config.model_specs
    implied_models = [registry[label]() for label in setting_labels if label in registry]
    return build_model_specs(*implied_models) or config.model_specs


def _apply_effort_options(config: ForecastConfig, options: argparse.Namespace) -> ForecastConfig:
    """Apply ``--effort`` and ``--budget``. A budget without an effort implies ``--effort thorough``."""
    if options.effort is None and options.budget is None:
        return config
    if config.get_shared_setting("effort") is None:
        raise InputError("--effort and --budget are for Auto, which is not one of the chosen models.")
    if options.budget is None:
        return config.apply_shared_settings(effort=options.effort)
    if options.effort not in (None, "thorough"):
        raise InputError(f"--budget requires --effort thorough, but --effort is {options.effort}.")
    return config.apply_shared_settings(effort="thorough", budget=options.budget)


def apply_tuning_options(
    config: ForecastConfig, service: ForecastService, options: argparse.Namespace, progress: Progress
) -> ForecastConfig:
    """Tune every tunable model, with equal shares of the ``--tune`` budget."""
    model_specs = list_tunable_models(config)
    if not model_specs:
        raise InputError(
            "None of the chosen models has settings to tune. To tune Auto, use --effort thorough."
        )
    metric = service.get_forecast_cache(config).metric
    seconds_per_model = options.tune / len(model_specs)
    subtasks = progress.iter_subtasks([1] * len(model_specs))
    for model_spec, subtask in zip(model_specs, subtasks, strict=True):
        tuning = service.tune_model(config, model_spec, seconds_per_model, options.search, subtask)
        config = apply_tuning(config, model_spec.label, tuning)
        settings = format_changed_settings(tuning.best_model) or "the defaults"
        tqdm.write(f"{model_spec.title}: {tuning.describe_outcome(metric)} Settings: {settings}")
    return config


def _parse_event(text: str) -> tuple[str, str]:
    """Parse ``NAME=DATE`` into (name, ISO date)."""
    name, _, date_text = text.rpartition("=")
    if not name.strip():
        raise argparse.ArgumentTypeError(f"expected NAME=DATE, got {text!r}")
    return name.strip(), parse_iso_date(date_text.strip()).isoformat()


def _parse_seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= MAX_TUNING_SECONDS:
        raise argparse.ArgumentTypeError(
            f"expected a positive number of seconds up to {MAX_TUNING_SECONDS}, got {text!r}"
        )
    return seconds
