import signal

import pytest

from core.common.memory import MemoryLimitExceeded
from core.common.progress import Cancelled, DeadlineExceeded, Progress
from core.ensembles.ensemble import Ensemble
from core.ensembles.members import EnsembleMember
from core.evaluation.forecast_cache import ForecastCache
from core.models.baseline.naive import Naive
from core.models.trees import catboost
from core.models.trees.boosting import BoostingModel
from core.models.trees.hybrid import TREE_MODELS
from tests.helpers import generate_weekly_pattern, make_panel, predict

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("default_interrupt_handler")]


def run_ensemble(booster_name):
    """Forecast with an ensemble, which continues without the booster if its fit raises an ``Exception``."""
    models = TREE_MODELS[booster_name](trees=20, early_stopping=0), Naive()
    ensemble = Ensemble(members=tuple(EnsembleMember(model.name, model.title, model) for model in models))
    forecast_cache = ForecastCache(make_panel(generate_weekly_pattern(), 7), None)
    return forecast_cache.get_forecast(ensemble, forecast_cache.future_window, Progress())


def fit_on_main_thread(booster_name):
    """An ensemble fits its members on other threads, where no signal handler runs."""
    predict(TREE_MODELS[booster_name](trees=20, early_stopping=0), make_panel(generate_weekly_pattern(), 7))


@pytest.mark.parametrize("error_type", [Cancelled, DeadlineExceeded, MemoryLimitExceeded, KeyboardInterrupt])
@pytest.mark.parametrize("booster_name", ["xgboost", "lightgbm", "catboost"])
def test_ensemble_with_stop_exception_in_booster_callback_propagates_it(
    booster_name, error_type, monkeypatch
):
    def raise_error(_):
        raise error_type

    monkeypatch.setattr(BoostingModel, "_create_callback", lambda *_: raise_error)
    with pytest.raises(error_type):
        run_ensemble(booster_name)


def test_catboost_with_sigint_at_callback_entry_stops_after_that_iteration(monkeypatch):
    original_callback = catboost._CallbackAdapter.after_iteration
    iterations = []

    def interrupt_callback(adapter, info):
        iterations.append(info.iteration)
        signal.raise_signal(signal.SIGINT)
        return original_callback(adapter, info)

    monkeypatch.setattr(catboost._CallbackAdapter, "after_iteration", interrupt_callback)
    with pytest.raises(KeyboardInterrupt):
        fit_on_main_thread("catboost")
    assert iterations == [1]


def test_xgboost_with_sigint_in_data_iterator_callback_raises_keyboard_interrupt(monkeypatch):
    from xgboost.core import SingleBatchInternalIter

    original_reset = SingleBatchInternalIter.reset
    pending_signals = [signal.SIGINT]

    def interrupt_reset(iterator):
        original_reset(iterator)
        if pending_signals:
            signal.raise_signal(pending_signals.pop())

    monkeypatch.setattr(SingleBatchInternalIter, "reset", interrupt_reset)
    with pytest.raises(KeyboardInterrupt):
        fit_on_main_thread("xgboost")
