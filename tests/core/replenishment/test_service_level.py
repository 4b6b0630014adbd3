"""Orders week after week from a new forecast each time, and measures the service with a simulation of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.common.progress import Progress
from core.ingestion.config import FileRole, InventoryField
from core.models.baseline.moving_average import MovingAverage
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.order_settings import ItemSetting, OrderConfig
from core.pipeline.planning_config import PlanConfig
from core.pipeline.runner import run_pipeline
from core.planning.plan import build_plan
from core.replenishment.orders import compute_order_plan
from tests.helpers import build_cartesian_product, generate_iso_dates, load_directory, write_csv_files

SERIES_COUNT, HISTORY_LENGTH, WEEK_COUNT, LEAD_TIME = 200, 120, 14, 2


def generate_demand(seed):
    """Levels from 2 to 300 that drift, with overdispersed noise."""
    rng = np.random.default_rng(seed)
    shape = SERIES_COUNT, HISTORY_LENGTH + WEEK_COUNT
    levels = np.geomspace(2, 300, SERIES_COUNT)[:, None] * np.exp(rng.normal(0, 0.02, shape).cumsum(axis=1))
    return rng.poisson(levels * rng.gamma(10, 0.1, shape))


def simulate_service(directory, field, target, has_backorders, seed=0):
    demand = generate_demand(seed)
    items = [f"Item {index:03}" for index in range(SERIES_COUNT)]
    sales = build_cartesian_product(item=items, date=generate_iso_dates("2022-01-03", demand.shape[1], "7D"))
    stock = build_cartesian_product(item=items).assign(on_hand=0)
    dataset = load_directory(
        write_csv_files(directory, sales=sales.assign(units=demand.ravel()), stock=stock)
    )
    config = ForecastConfig(model_specs=build_model_specs(MovingAverage()), requested_window_count=2)
    settings = ItemSetting((), InventoryField.LEAD_TIME, 7 * LEAD_TIME), ItemSetting((), field, target)
    on_hand = demand[:, HISTORY_LENGTH - LEAD_TIME : HISTORY_LENGTH].sum(axis=1).astype(float)
    pipeline, shortages = [np.zeros(SERIES_COUNT)] * LEAD_TIME, []
    (stock_table,) = dataset.inventory
    for week in range(HISTORY_LENGTH, demand.shape[1]):
        panel = replace(dataset.panel, values=dataset.panel.values[:, :week], horizon=8)
        week_dataset = replace(dataset, panel=panel, import_config=replace(dataset.import_config, horizon=8))
        start_day = panel.history_edges[-1].astype(float) / 86_400
        order_tables = [
            replace(
                stock_table,
                role=FileRole.OPEN_ORDERS,
                values=pd.DataFrame({"quantity": quantities, "due_date": start_day + 7 * step}),
            )
            for step, quantities in enumerate(pipeline)
        ]
        tables = replace(stock_table, values=pd.DataFrame({"on_hand": on_hand})), *order_tables
        plan_config = PlanConfig(orders=OrderConfig(tables, settings, has_backorders))
        orders = compute_order_plan(build_plan(run_pipeline(config, week_dataset, Progress()), plan_config))
        arrivals, *pipeline = *pipeline, orders.quantities
        balance = on_hand + arrivals - demand[:, week]
        shortages.append(np.clip(-balance, 0, demand[:, week]))
        on_hand = balance if has_backorders else balance.clip(min=0)
    scored_shortages = np.array(shortages[LEAD_TIME:])
    if field is InventoryField.SERVICE_LEVEL:
        return (scored_shortages == 0).mean()
    return 1 - scored_shortages.sum() / demand[:, HISTORY_LENGTH + LEAD_TIME :].sum()


@pytest.mark.parametrize(
    ("field", "target", "has_backorders"),
    [(InventoryField.SERVICE_LEVEL, 0.9, False), (InventoryField.FILL_RATE, 0.95, True)],
)
def test_achieved_service_is_within_two_points_of_the_target(tmp_path, field, target, has_backorders):
    assert simulate_service(tmp_path, field, target, has_backorders) == pytest.approx(target, abs=0.02)
