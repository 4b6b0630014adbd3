"""Writes the project that "Open the sample" opens, by running two planning cycles on the synthetic sample."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from core.common.progress import Progress
from core.ingestion.config import FileRole, ImportConfig
from core.pipeline.config import ForecastConfig
from core.pipeline.planning_config import FinanceConfig, Override, PlanConfig, ReportConfig
from core.pipeline.series_settings import PlannedEvent
from core.planning.budget_file import BudgetOptions, read_budget
from core.planning.plan import build_plan
from core.planning.rollover import carry_plan_forward
from core.services.datasets import load_dataset
from core.services.forecasting import ForecastService
from core.storage.project_file import ProjectState, save_project
from resources import SAMPLE_DIRECTORY, SAMPLE_PROJECT_PATH

EARLIER_END_DATE = "2026-11-01"
BUDGET_GROWTH = 1.12
EARLIER_OVERRIDES = (
    Override(
        (("store", "Station"), ("product", "Chocolate")),
        "2026-11-02",
        "2026-11-30",
        "percent",
        25,
        "Management target",
    ),
    Override(
        (("store", "Harbour"), ("product", "Gift box")),
        "2026-12-07",
        "2026-12-14",
        "add",
        60,
        "Customer order",
    ),
)
EVENT = PlannedEvent("Coffee tasting", (("product", "Ground coffee"),), "2026-12-11", "2026-12-14", 30)


def write_budget(path: Path) -> None:
    """Each category's budget for a month is its revenue a year earlier, plus growth."""
    sales = pd.read_csv(SAMPLE_DIRECTORY / "sales.csv", parse_dates=["date"]).merge(
        pd.read_csv(SAMPLE_DIRECTORY / "products.csv")
    )
    sales = sales[sales["date"].between("2025-01-01", "2026-03-31")]
    months = (sales["date"].dt.to_period("M") + 12).dt.start_time.rename("month")
    revenue = (sales["units"] * sales["price"]).groupby([months, sales["category"]]).sum()
    (revenue * BUDGET_GROWTH).round(-2).rename("revenue").to_csv(path)


def main() -> None:
    config = ForecastConfig((SAMPLE_DIRECTORY,))
    dataset = load_dataset(config, Progress())
    ignored_files = dict.fromkeys(("future.csv", "submission_template.csv"), FileRole.IGNORED)
    earlier_config = replace(
        config, import_config=ImportConfig(files=ignored_files, end=EARLIER_END_DATE, horizon=70)
    )
    earlier_result = ForecastService(load_dataset(earlier_config, Progress())).run_forecast(
        earlier_config, Progress()
    )
    finance = FinanceConfig(currency="EUR", report=ReportConfig(company="Synthetic sample"))
    with tempfile.TemporaryDirectory() as directory:
        write_budget(budget_path := Path(directory) / "budget.csv")
        budget = read_budget(budget_path, dataset, config.parse_options, finance, BudgetOptions(), Progress())
    plan_config = PlanConfig(finance=replace(finance, budget=budget), events=(EVENT,)).add_overrides(
        *EARLIER_OVERRIDES
    )
    plan_config = carry_plan_forward(build_plan(earlier_result, plan_config), dataset)
    result = ForecastService(dataset).run_forecast(config, Progress())
    save_project(ProjectState(config, plan_config, dataset, result), SAMPLE_PROJECT_PATH, Progress())


if __name__ == "__main__":
    main()
