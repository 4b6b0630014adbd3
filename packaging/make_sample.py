"""Writes the synthetic sample in resources/. It contains no data from a real business."""

from pathlib import Path

import numpy as np
import pandas as pd
import xlwt
from dateutil.easter import easter

from desktop_app.self_test.formats import SAMPLE_SALES

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "resources" / "synthetic_sample"
LAST_HISTORY_DATE = "2026-11-29"
DATES = pd.date_range("2023-11-27", "2027-01-10")
STORES = pd.DataFrame(
    [("Harbour", "Coast", 1.4), ("Old Town", "Inland", 1.0), ("Station", "Inland", 0.6)],
    columns=["store", "region", "size"],
)
PRODUCTS = pd.DataFrame(
    [
        ("Ground coffee", "Drinks", 6.5, 42, -0.10, 0.5),
        ("Green tea", "Drinks", 3.2, 18, -0.25, 0.2),
        ("Lemonade", "Drinks", 1.8, 55, 0.55, 0.1),
        ("Ice cream", "Sweets", 4.0, 30, 0.80, 0.2),
        ("Chocolate", "Sweets", 2.4, 64, -0.20, 1.1),
        ("Gift box", "Sweets", 19.0, 1, -0.30, 2.2),
    ],
    columns=["product", "category", "list_price", "base_units", "summer_effect", "festive_effect"],
)
ITEM_PARAMETERS = pd.DataFrame(
    [
        ("Ground coffee", "Dry goods wholesaler", 7, 7, 48, 12, 4.1),
        ("Green tea", "Dry goods wholesaler", 7, 7, 24, 12, 1.7),
        ("Lemonade", "Chilled depot", 3, 7, 48, 24, 0.9),
        ("Ice cream", "Chilled depot", 3, 7, 12, 6, 2.3),
        ("Chocolate", "Confectioner", 10, 7, 100, 20, 1.3),
        ("Gift box", "Confectioner", 10, 7, 0, 1, 11.5),
    ],
    columns=[
        "product",
        "supplier",
        "lead_time_days",
        "review_period_days",
        "minimum_order",
        "pack_size",
        "unit_cost",
    ],
)
# The effects are additive on the log scale. The first is Monday's.
WEEKDAY_EFFECTS = np.array([-0.15, -0.2, -0.1, 0, 0.2, 0.4, -0.05])


def build_holidays() -> pd.DataFrame:
    """Return the holiday table. A holiday with an empty region applies to every store."""
    rows = []
    for year in sorted(set(DATES.year)):
        rows += [
            (f"{year}-01-01", "New Year", ""),
            (easter(year).isoformat(), "Easter", ""),
            (f"{year}-07-14", "Regatta", "Coast"),
            (f"{year}-12-25", "Christmas", ""),
        ]
    return pd.DataFrame(rows, columns=["date", "holiday", "region"])


def generate_sales(holidays: pd.DataFrame) -> pd.DataFrame:
    """Draw ``units`` from Poisson(base_units × size × exp(log_effect + noise)) per date, store and product."""
    rng = np.random.default_rng(7)
    rows = pd.DataFrame({"date": DATES}).merge(STORES, how="cross").merge(PRODUCTS, how="cross")
    dates = rows["date"].dt
    day_indices = (rows["date"] - DATES[0]).dt.days
    weekly_promotions = rng.random((len(DATES) // 7 + 1, len(PRODUCTS))) < 0.12
    product_indices, _ = pd.factorize(rows["product"])
    is_promoted = weekly_promotions[day_indices // 7, product_indices]
    prices = rows["list_price"] * 1.03 ** (dates.year - DATES[0].year) * np.where(is_promoted, 0.8, 1)

    yearly_cycle = np.cos(2 * np.pi * (dates.day_of_year - 200) / 365.25)
    log_effect = rows["summer_effect"] * yearly_cycle + 0.07 * day_indices / 365
    log_effect += WEEKDAY_EFFECTS[dates.day_of_week] + 0.45 * is_promoted
    for holiday_date, holiday_name, region in holidays.itertuples(index=False):
        days_until = (pd.Timestamp(holiday_date) - rows["date"]).dt.days
        if region:
            log_effect += 0.7 * ((days_until == 0) & (rows["region"] == region))
            continue
        if holiday_name != "New Year":
            decay = 0.75 ** days_until.clip(1, 9)
            log_effect += rows["festive_effect"] * days_until.between(1, 8) * decay * 1.5
        log_effect -= 0.9 * (days_until == 0)

    noise = rng.normal(0, 0.07, len(rows))
    units = rng.poisson(rows["base_units"] * rows["size"] * np.exp(log_effect + noise))
    return rows[["date", "store", "product"]].assign(
        units=units, price=prices.round(2), promotion=is_promoted.astype(int)
    )


def build_inventory(sales: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return stock of between a few days and several weeks of sales, some open orders, and each product's terms."""
    rng = np.random.default_rng(11)
    recent_sales = sales[sales["date"].between("2026-11-02", LAST_HISTORY_DATE)]
    rates = recent_sales.groupby(["store", "product"], sort=False)["units"].mean().reset_index(name="rate")
    cover_days = rng.permutation(np.geomspace(4, 45, len(rates)))
    stock = rates.assign(on_hand=(rates["rate"] * cover_days).round().astype(int)).drop(columns="rate")
    orders = rates[cover_days < 9].iloc[::2]
    orders = orders.assign(
        due_date=pd.Timestamp(LAST_HISTORY_DATE) + pd.to_timedelta(rng.integers(2, 5, len(orders)), "D"),
        quantity=12 * np.ceil(orders["rate"] / 3).astype(int),
    )
    return {"stock": stock, "open_orders": orders.drop(columns="rate"), "item_parameters": ITEM_PARAMETERS}


def write_xls_workbook(path: Path) -> None:
    """Write the self-test's .xls file, the only input format that the self-test cannot write itself."""
    workbook = xlwt.Workbook()
    worksheet = workbook.add_sheet("Sales")
    rows = [tuple(SAMPLE_SALES.columns), *SAMPLE_SALES.itertuples(index=False)]
    for row_index, cells in enumerate(rows):
        for column_index, cell in enumerate(cells):
            worksheet.write(row_index, column_index, cell)
    workbook.save(path)


def main() -> None:
    holidays = build_holidays()
    sales = generate_sales(holidays)
    future = sales[sales["date"] > LAST_HISTORY_DATE].drop(columns="units")
    future.insert(0, "id", range(1, len(future) + 1))
    tables = {
        "sales": sales[sales["date"] <= LAST_HISTORY_DATE],
        "future": future,
        "stores": STORES[["store", "region"]],
        "products": PRODUCTS[["product", "category"]],
        "holidays": holidays,
        "submission_template": future[["id"]].assign(units=0),
        **build_inventory(sales),
    }
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(OUTPUT_DIRECTORY / f"{name}.csv", index=False, lineterminator="\n")
    write_xls_workbook(OUTPUT_DIRECTORY.parent / "self_test.xls")


if __name__ == "__main__":
    main()
