"""Reported figures against independent pandas computations on the source rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.ingestion.config import AbsentPolicy
from core.pipeline.planning_config import Measure, Override
from core.planning.bridge import round_steps
from core.planning.query import PlanLine, query_plan
from core.reporting.report.chart_blocks import iter_waterfalls
from core.reporting.report.figures import ReportFigures
from core.reporting.report.gaps import describe_gaps
from core.reporting.report.headlines import describe_outlook
from core.reporting.tables import build_forecast_table
from core.timeseries.calendar import Period
from core.timeseries.fiscal_calendar import FiscalCalendar
from tests.helpers import (
    apply_overrides,
    build_cartesian_product,
    build_plan_from_directory,
    generate_iso_dates,
    generate_region_sales,
    write_csv_files,
)

CENT = 0.005


def generate_order_lines(seed):
    """Invoices from a Wednesday to a day within a week and a month, with discounts, returns and month-end peaks."""
    random = np.random.default_rng(seed)
    days = pd.date_range("2023-02-15", periods=random.integers(500, 600))
    dates = np.sort(np.concatenate([days, random.choice(days, 1500), days[days.is_month_end].repeat(10)]))
    lines = pd.DataFrame({"invoice": np.arange(len(dates)) + 1000, "date": dates})
    lines["region"] = random.choice(["North", "South", "West"], len(lines))
    lines["quantity"] = random.integers(1, 9000, len(lines)) * random.choice(
        [1, -1], len(lines), p=[0.95, 0.05]
    )
    lines["unit_price"] = random.uniform(900, 1100, len(lines)).round(2)
    lines["revenue"] = (lines.quantity * lines.unit_price * random.choice([1, 0.9], len(lines))).round(2)
    return lines.assign(cost=(lines.quantity * random.uniform(500, 600, len(lines))).round(2))


def build_plan(directory, sales, **import_options):
    return build_plan_from_directory(write_csv_files(directory, sales=sales), **import_options)


def change_finance(plan, **changes):
    return plan.apply_config(replace(plan.plan_config, finance=replace(plan.plan_config.finance, **changes)))


def get_year_totals(plan, measure=Measure.UNITS):
    return ReportFigures(plan).get_year_totals(measure)


@pytest.mark.parametrize(
    ("seed", "period", "fiscal_calendar"),
    [
        (0, Period.WEEK, FiscalCalendar()),
        (1, Period.MONTH, FiscalCalendar(4, "4-4-5")),
        (2, Period.DAY, FiscalCalendar(7)),
        (3, Period.FOUR_WEEKS, FiscalCalendar(2, "4-5-4")),
    ],
)
def test_actuals_of_order_lines_equal_the_source_rows_in_every_month_and_group(
    tmp_path, seed, period, fiscal_calendar
):
    lines = generate_order_lines(seed)
    plan = build_plan(tmp_path, lines, value="quantity", by=("region",), period=period)
    plan = change_finance(plan, fiscal_calendar=fiscal_calendar)
    months = plan.build_date_ranges(Period.MONTH, np.datetime64("2023-02-15", "s"))
    month_indices = np.searchsorted(months.edges, lines.date.to_numpy("datetime64[s]"), "right") - 1
    amounts = lines.quantity, lines.revenue, lines.revenue - lines.cost
    for measure, values in zip(plan.base_plan.measures, amounts, strict=True):
        expected = values.groupby([lines.region, month_indices]).sum().unstack()
        expected = expected.reindex(columns=range(len(months.names))).fillna(0).to_numpy()
        for level, expected_sums in ((None, expected), (plan.panel.total_level, expected.sum(axis=0)[None])):
            actuals = query_plan(plan, level, months, [PlanLine.ACTUALS], measure)[PlanLine.ACTUALS]
            np.testing.assert_allclose(np.nan_to_num(actuals), expected_sums, rtol=0, atol=CENT)


@pytest.mark.parametrize("first_date", ["2023-01-02", "2023-01-06"])
def test_weekly_rows_are_posted_on_their_dates_and_compared_by_day(tmp_path, first_date):
    sales = build_cartesian_product(date=generate_iso_dates(first_date, 75, "7D")).assign(units=700)
    plan = build_plan(tmp_path, sales, horizon=40)
    table = ReportFigures(plan).get_period_table(Measure.UNITS).frame.set_index("Period")
    expected = sales.units.groupby(pd.to_datetime(sales.date).dt.strftime("%b %Y")).sum().filter(like="2024")
    assert table.Actuals[expected.index].tolist() == expected.tolist()
    assert table["On last year"][["Mar 2024", "Jun 2024", "Oct 2024"]].tolist() == [0, 0, 0]


@pytest.mark.parametrize("is_wide", [False, True])
def test_last_year_of_large_amounts_keeps_its_cents(tmp_path, is_wide):
    sales = generate_region_sales(123_456_789.12, 20_000_001)
    if is_wide:
        sales = sales.pivot_table("sales", "region", "month").reset_index()
    assert get_year_totals(build_plan(tmp_path, sales))["Last year"] == pytest.approx(
        1_721_481_481.44, abs=CENT
    )


def test_side_table_prices_keep_double_precision(tmp_path):
    sales = generate_region_sales(1_000_000, 2_000_000).rename(columns={"sales": "units"})
    prices = sales.drop(columns="units").assign(
        price=np.random.default_rng(0).uniform(1000, 2000, 48).round(6)
    )
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=sales, prices=prices), value="units")
    expected = (sales.units * prices.price)[24:].sum()
    assert get_year_totals(plan, Measure.REVENUE)["Last year"] == pytest.approx(expected, abs=CENT)


def test_period_that_has_begun_has_its_actuals_and_an_override_sets_its_total(tmp_path):
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 143)).assign(units=10)
    sales.loc[140:, "units"] = 50
    plan = build_plan(tmp_path, sales, period=Period.WEEK, horizon=2)
    weeks = plan.build_date_ranges(Period.WEEK)
    assert query_plan(plan, None, weeks)[PlanLine.FINAL].tolist() == [[150 + 40, 70]]
    assert build_forecast_table(plan).forecast.tolist() == [70, 70]
    plan = apply_overrides(plan, Override((), "2024-05-20", "2024-05-27", "set", 200))
    assert query_plan(plan, None, weeks)[PlanLine.FINAL].tolist() == [[200, 70]]
    assert build_forecast_table(plan).forecast.tolist() == [200, 70]


@pytest.mark.parametrize("seed", range(4))
def test_variance_on_last_year_covers_only_the_cells_that_both_years_have(tmp_path, seed):
    random = np.random.default_rng(seed)
    sales = build_cartesian_product(month=generate_iso_dates("2023-01-01", 23, "MS"), region=list("ABCD"))
    sales["sales"] = random.integers(500, 900, len(sales))
    sales = sales[(random.random(len(sales)) > 0.15) | (sales.month > "2024-10")]
    sales = sales[(sales.region != "D") | (sales.month > "2023-06")]
    plan = build_plan(tmp_path, sales, horizon=1, absent=AbsentPolicy.MISSING)
    grid = sales.pivot_table("sales", "region", "month").reindex(
        columns=generate_iso_dates("2023-01-01", 24, "MS")
    )
    grid["2024-12-01"] = plan.values[:, 0]
    changes = grid.to_numpy()[:, 12:] - grid.to_numpy()[:, :12]
    totals = get_year_totals(plan)
    assert totals["Last year"] == np.nansum(grid.to_numpy()[:, :12])
    assert totals["On last year"] == pytest.approx(np.nansum(changes))
    expected_base = grid.to_numpy()[:, :12][~np.isnan(changes)].sum()
    assert totals["On last year, %"] == pytest.approx(100 * np.nansum(changes) / expected_base)


def test_unrecorded_month_is_named_and_leaves_the_outlook_level(tmp_path):
    sales = generate_region_sales()
    figures = ReportFigures(build_plan(tmp_path, sales[sales.month != "2025-06-01"]))
    assert figures.get_year_totals(Measure.UNITS)["On last year, %"] == 0
    assert "1,500 of the final forecast has no figure for last year" in describe_gaps(figures)[0]


def test_weekly_closure_of_one_shop_is_not_a_missing_figure(tmp_path):
    sales = build_cartesian_product(date=pd.date_range("2023-01-01", "2024-06-30"), shop=["A", "B"])
    sales = sales[(sales.shop == "A") | (sales.date.dt.day_of_week < 6)].assign(units=100)
    assert describe_gaps(ReportFigures(build_plan(tmp_path, sales))) == []


def test_53rd_week_is_left_out_of_the_variance(tmp_path):
    sales = build_cartesian_product(date=generate_iso_dates("2023-12-01", 740)).assign(units=100)
    plan = change_finance(build_plan(tmp_path, sales), fiscal_calendar=FiscalCalendar(1, "4-4-5"))
    totals = get_year_totals(plan)
    assert (totals["Final forecast"], totals["Last year"], totals["On last year"]) == (37_100, 36_400, 0)


@pytest.mark.parametrize(
    ("columns", "expected_revenue", "expected_margin"),
    [
        ({"price": 20, "revenue": lambda rows: rows.units * 15}, 270_000, None),
        ({"Net amount": lambda rows: rows.units * 15, "COGS": lambda rows: rows.units * 10}, 270_000, 90_000),
        ({"price": 20, "cost": lambda rows: rows.units * 15}, 360_000, 90_000),
        ({"price": 20, "cost": 15}, 360_000, 90_000),
        ({"price": 20, "cost": [15, None] * 24}, 360_000, 60_000),
        ({"price": [20] * 46 + [24] * 2}, 432_000, None),
        ({"price": [20] * 46 + [18] * 2}, 324_000, None),
        ({"price": [20] * 30 + [10] * 2 + [20] * 14 + [10] * 2}, 360_000, None),
        ({"price": [20, None] * 24}, 240_000, None),
    ],
    ids=["discount", "totals", "total cost", "unit cost", "no cost", "rise", "cut", "promotions", "no price"],
)
def test_outlook_in_money_has_its_worked_value(tmp_path, columns, expected_revenue, expected_margin):
    sales = generate_region_sales().rename(columns={"sales": "units"}).assign(**columns)
    plan = build_plan(tmp_path, sales, value="units")
    outlooks = [get_year_totals(plan, measure)["Final forecast"] for measure in plan.base_plan.measures[1:]]
    assert outlooks == pytest.approx(list(filter(None, [expected_revenue, expected_margin])))


def test_margin_without_a_cost_names_the_series_and_keeps_it_out_of_the_ratio(tmp_path):
    sales = generate_region_sales().rename(columns={"sales": "units"}).assign(price=20, cost=[15, None] * 24)
    figures = ReportFigures(build_plan(tmp_path, sales))
    assert "25.0% of the revenue that has a cost" in " ".join(describe_outlook(figures))
    assert describe_gaps(figures) == ["120k of revenue has no cost, and is left out of the margin: South."]


@pytest.mark.parametrize(("units", "price"), [(-29, 15), (1, 2000)], ids=["return", "odd order"])
def test_future_price_is_not_set_by_one_unusual_row(tmp_path, units, price):
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 200)).assign(units=0, price=20)
    sales.loc[:120:20, "units"] = 500
    sales.loc[150, ["units", "price"]] = units, price
    plan = build_plan(tmp_path, sales)
    future_price = plan.base_plan.compute_unit_values(Measure.REVENUE, np.arange(1), np.array([200]))[0, 0]
    assert future_price == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_every_waterfall_adds_up_exactly_and_ends_at_the_tables_outlook(tmp_path, seed):
    figures = ReportFigures(
        build_plan(tmp_path, generate_order_lines(seed), value="quantity", by=("region",))
    )
    totals = figures.get_year_totals(Measure.REVENUE)
    waterfalls = list(iter_waterfalls(figures, figures.bridges[PlanLine.LAST_YEAR]))
    assert len(waterfalls) == 2
    for waterfall in waterfalls:
        assert waterfall.start_total[1] == round(totals["Last year"])
        assert waterfall.start_total[1] + waterfall.steps.sum() == round(totals["Final forecast"])
    assert figures.bridges[PlanLine.LAST_YEAR].change == pytest.approx(totals["On last year"])


def test_round_steps_moves_no_step_by_more_than_one_unit():
    random = np.random.default_rng(0)
    for _ in range(100):
        start, steps = random.uniform(0, 1000), pd.Series(random.normal(0, 50, 8))
        rounded = round_steps(start, steps, start + steps.sum(), 0)
        assert round(start) + rounded.sum() == round(start + steps.sum())
        assert (rounded - steps).abs().max() < 1


@pytest.mark.parametrize("period", [Period.DAY, Period.WEEK, Period.MONTH])
@pytest.mark.parametrize("date_name", ["valid from", "date"])
def test_price_list_applies_from_each_date_until_the_next(tmp_path, period, date_name):
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 366), product=["A", "B"])
    sales["units"] = np.random.default_rng(0).integers(5, 50, len(sales))
    prices = pd.DataFrame(
        {
            "product": list("ABABA"),
            date_name: ["2023-11-20", "2023-12-01", "2024-03-15", "2024-08-07", "2025-01-01"],
        }
    ).assign(price=[19.99, 4.35, 21.99, 4.6, 25])
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=sales, prices=prices), period=period)
    rows = pd.merge_asof(
        sales.astype({"date": "datetime64[s]"}),
        prices.rename(columns={date_name: "date"}).astype({"date": "datetime64[s]"}),
        on="date",
        by="product",
    )
    edges = np.arange("2024-01", "2025-02", dtype="datetime64[M]").astype("datetime64[s]")
    np.testing.assert_allclose(
        plan.base_plan.sum_actuals(Measure.REVENUE, np.arange(2), edges).sum(axis=0),
        (rows.units * rows.price).groupby(rows.date.dt.month).sum(),
    )
    future_period = np.array([plan.panel.history_length + 1])
    assert plan.base_plan.compute_unit_values(Measure.REVENUE, np.arange(2), future_period)[
        :, 0
    ] == pytest.approx([25, 4.6])


@pytest.mark.parametrize("kind", ["percent", "fraction", "amount", "already net"])
def test_revenue_without_its_own_column_is_after_the_discount(tmp_path, kind):
    lines = generate_order_lines(0).drop(columns=["revenue", "cost"])
    rates = np.random.default_rng(1).choice([0, 0.1, 0.25], len(lines))
    gross_amounts = lines.quantity * lines.unit_price
    columns = {
        "percent": {"Discount %": 100 * rates},
        "fraction": {"discount": rates},
        "amount": {"discount": abs(gross_amounts) * rates},
        "already net": {"discount": rates, "unit_price": lines.unit_price * (1 - rates)},
    }
    plan = build_plan(tmp_path, lines.assign(**columns[kind]), value="quantity", by=("region",))
    edges = np.array(["2023", "2026"], "datetime64[s]")
    revenue = plan.base_plan.sum_actuals(Measure.REVENUE, np.arange(3), edges).sum()
    assert revenue == pytest.approx((gross_amounts * (1 - rates)).sum(), abs=CENT)


@pytest.mark.parametrize(
    ("prices_by_week", "expected_price"),
    [
        ({99: 5}, 10),
        ({99: 0}, 10),
        ({60: 8, 70: 8, 99: 8}, 10),
        ({98: 9, 99: 9}, 9),
        ({60: 8, **dict.fromkeys(range(95, 100), 6)}, 6),
        ({70: 8, 99: 11}, 11),
    ],
    ids=["half price", "free", "repeated promotion", "small cut", "lasting deep cut", "rise"],
)
def test_future_price_ignores_a_promotion_and_follows_a_lasting_change(
    tmp_path, prices_by_week, expected_price
):
    sales = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=100, freq="7D"), "units": 50})
    plan = build_plan(tmp_path, sales.assign(price=[prices_by_week.get(week, 10) for week in range(100)]))
    assert (
        plan.base_plan.compute_unit_values(Measure.REVENUE, np.arange(1), np.array([100])) == expected_price
    )


def test_credit_without_a_quantity_reduces_the_margin_by_its_amount(tmp_path):
    lines = generate_order_lines(0).drop(columns="cost").assign(unit_cost=500.0)
    lines.loc[lines.index[::200], ["quantity", "revenue"]] = np.nan, -1000
    plan = build_plan(tmp_path, lines, value="quantity", by=("region",))
    margin = plan.base_plan.sum_actuals(
        Measure.MARGIN, np.arange(3), np.array(["2023", "2026"], "datetime64[s]")
    )
    assert margin.sum() == pytest.approx(lines.revenue.sum() - 500 * lines.quantity.sum(), abs=CENT)
