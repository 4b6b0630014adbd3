from dataclasses import replace

import numpy as np
import pytest

from core.common.progress import Progress
from core.features.covariates import EffectType
from core.models.base import Objective
from core.models.pooled.pooled_calendar import PooledCalendar
from tests.helpers import compute_wape, make_panel, predict

RNG = np.random.default_rng(0)
PROMOTION_MASK = RNG.random((200, 154)) < 0.15
WEEKDAY_PATTERN = np.array([1, 1, 1, 1, 1, 2, 0.5])[np.arange(154) % 7]
MEAN_DEMAND = RNG.uniform(0.3, 2, (200, 1)) * WEEKDAY_PATTERN * (1 + PROMOTION_MASK)
PANEL = make_panel(RNG.poisson(MEAN_DEMAND)[:, :140], 14, covariates={"promo": PROMOTION_MASK})


@pytest.mark.slow
def test_pooling_on_intermittent_series_reduces_error():
    pooled_wape = compute_wape(MEAN_DEMAND[:, 140:], predict(PooledCalendar(pool=True), PANEL))
    unpooled_wape = compute_wape(MEAN_DEMAND[:, 140:], predict(PooledCalendar(pool=False), PANEL))
    assert pooled_wape < 0.12
    assert pooled_wape < 0.7 * unpooled_wape


def test_predict_with_future_promotions_removed_halves_promoted_forecasts():
    fitted_model = PooledCalendar().fit(PANEL, Objective.SQUARED, Progress())
    promotion = PANEL.covariates[0]
    history_mask = np.arange(155) < 140
    past_promotion = replace(promotion, values=promotion.values * history_mask)
    unpromoted_panel = replace(PANEL, covariates=(past_promotion,))
    lift = fitted_model.predict(PANEL, Progress()) / fitted_model.predict(unpromoted_panel, Progress())
    future_promotion_mask = PROMOTION_MASK[:, 140:]
    assert lift[future_promotion_mask].mean() == pytest.approx(2, rel=0.05)

    series_index, step = np.argwhere(future_promotion_mask)[0]
    assert fitted_model.compute_effects(series_index, step)[EffectType.PROMOTION] > 0
