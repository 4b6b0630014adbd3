"""Files in which adding up the obvious column would give the wrong sales."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.common.notices import AmbiguousInputError, InputError
from tests.helpers import build_cartesian_product, generate_iso_dates, load_directory, write_csv_files

MONTHS = generate_iso_dates("2023-01-01", 24, "MS")


def generate_sales(regions=("North", "South", "West"), seed=0):
    sales = build_cartesian_product(month=MONTHS, region=list(regions))
    return sales.assign(sales=np.random.default_rng(seed).integers(200, 900, len(sales)))


def append_total(sales, label, regions=None, error=0):
    parts = sales[sales.region.isin(regions)] if regions else sales
    totals = parts.groupby("month", as_index=False).sales.sum().assign(region=label)
    return pd.concat([sales, totals.assign(sales=totals.sales + error)]).sort_values("month", kind="stable")


def load_total(directory, **import_options):
    return np.nansum(load_directory(directory, **import_options).panel.values, dtype=float)


def apply_answer(suggested_answer):
    return {suggested_answer.fix.option_name: suggested_answer.fix.option_value}


@pytest.mark.parametrize(("label", "error"), [("Total", 1), ("All regions", 0), ("Yhteensä", 1)])
@pytest.mark.parametrize("is_wide", [False, True])
def test_load_with_a_restated_total_counts_each_sale_once(tmp_path, label, error, is_wide):
    sales = generate_sales()
    table = append_total(sales, label, error=error)
    if is_wide:
        table = table.pivot_table("sales", "region", "month").reset_index()
    assert load_total(write_csv_files(tmp_path, sales=table)) == sales.sales.sum()


def test_load_with_nested_unnamed_subtotals_keeps_only_the_countries(tmp_path):
    sales = generate_sales(("France", "Spain", "Japan", "India"))
    table = append_total(append_total(sales, "Europe", ["France", "Spain"]), "Asia", ["Japan", "India"])
    table = append_total(table, "Group", ["Europe", "Asia"])
    order = ["Group", "Europe", "France", "Spain", "Asia", "Japan", "India"]
    table = table.sort_values("region", key=lambda regions: regions.map(order.index), kind="stable")
    panel = load_directory(write_csv_files(tmp_path, sales=table)).panel
    assert panel.series_names == ["France", "India", "Japan", "Spain"]


def test_load_with_proportional_series_that_add_up_keeps_them_all(tmp_path):
    sales = generate_sales()
    sales["sales"] = np.outer(np.random.default_rng(0).uniform(0.5, 1.5, 24), [100, 200, 300]).round().ravel()
    assert load_total(write_csv_files(tmp_path, sales=sales)) == sales.sales.sum()


def test_load_with_an_inexact_total_asks_and_follows_each_answer(tmp_path):
    write_csv_files(tmp_path, sales=append_total(generate_sales(), "Total", error=150))
    with pytest.raises(AmbiguousInputError, match="--total-rows drop") as raised:
        load_directory(tmp_path)
    totals = [
        load_total(tmp_path, **apply_answer(suggested_answer))
        for suggested_answer in raised.value.suggested_answers
    ]
    assert totals == [suggested_answer.total for suggested_answer in raised.value.suggested_answers]
    assert totals[0] == generate_sales().sales.sum() < totals[1]


@pytest.mark.parametrize("first_row", [0, 9])
def test_load_with_a_copy_or_an_overlapping_export_counts_it_once(tmp_path, first_row):
    sales = generate_sales()
    assert load_total(write_csv_files(tmp_path, sales=sales, backup=sales[first_row:])) == sales.sales.sum()


@pytest.mark.parametrize(
    ("name", "sign", "row_count"), [("extra", -1, 6), ("credit notes", 1, 6), ("returns", 1, 72)]
)
def test_load_with_a_file_of_credits_nets_them(tmp_path, name, sign, row_count):
    sales = generate_sales()
    write_csv_files(tmp_path, sales=sales, **{name: sales[-row_count:].assign(sales=sign * 10)})
    panel = load_directory(tmp_path).panel
    assert (panel.series_count, panel.values.sum()) == (3, sales.sales.sum() - 10 * row_count)


@pytest.mark.parametrize(
    ("column", "labels"), [("Ccy", ["USD", "JPY"]), ("UOM", ["each", "pallet"]), (None, "$¥")]
)
def test_load_with_mixed_currencies_or_units_asks_which_to_forecast(tmp_path, column, labels):
    sales = generate_sales(("North", "South"))
    units = np.resize(list(labels), len(sales))
    table = sales.assign(**{column: units}) if column else sales.assign(sales=units + sales.sales.astype(str))
    write_csv_files(tmp_path, sales=table)
    with pytest.raises(AmbiguousInputError, match="cannot be added") as raised:
        load_directory(tmp_path)
    first_answer, *_, all_answer = raised.value.suggested_answers
    assert load_total(tmp_path, **apply_answer(first_answer)) == first_answer.total == sales.sales[::2].sum()
    assert load_directory(tmp_path, by=(), **apply_answer(all_answer)).panel.series_count == 2


def generate_unnamed_lines():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2024-01-01", periods=40).repeat(9)
    items = rng.integers(0, 3, len(dates))
    quantities = rng.integers(1, 20, len(dates))
    prices = np.array([3.5, 12.0, 40.0])[items]
    columns = [
        dates.astype(str),
        4_900_000_000 + np.arange(len(dates)) // 2,
        dates.day_of_week + 1,
        np.array(["kahvi", "tee", "mehu"])[items],
        prices,
        quantities * prices,
        (quantities * prices).cumsum(),
        quantities,
    ]
    return pd.DataFrame(dict(zip("abcdefgh", columns, strict=True)))


@pytest.mark.parametrize("columns", ["abcdefgh", "abdfh", "abch"])
@pytest.mark.parametrize("has_header", [True, False])
def test_load_without_telling_names_forecasts_the_quantity(tmp_path, columns, has_header):
    lines = generate_unnamed_lines()
    lines[list(columns)].to_csv(tmp_path / "data.csv", index=False, header=has_header)
    panel = load_directory(tmp_path).panel
    assert (panel.series_count, panel.values.sum()) == (3 if "d" in columns else 1, lines.h.sum())


def test_load_with_only_a_running_number_and_a_weekday_counts_the_rows(tmp_path):
    assert load_total(write_csv_files(tmp_path, data=generate_unnamed_lines()[list("abcd")])) == 360


def test_load_with_two_unrelated_measures_asks_for_the_value(tmp_path):
    lines = generate_unnamed_lines()[list("adh")].assign(k=np.random.default_rng(1).integers(1, 30, 360))
    with pytest.raises(AmbiguousInputError, match="--value k") as raised:
        load_directory(write_csv_files(tmp_path, data=lines))
    assert {suggested_answer.total for suggested_answer in raised.value.suggested_answers} == {
        lines.h.sum(),
        lines.k.sum(),
    }


def test_load_with_columns_that_break_one_total_down_twice_uses_one_breakdown(tmp_path):
    shop, web, food, drink = np.random.default_rng(0).integers(300, 600, (4, 24))
    total = shop + web + 900
    columns = {"k": total / 1000, "a": total, "b": shop, "c": web + 900, "d": total}
    columns |= {"e": food, "f": drink, "g": total - food - drink}
    assert (
        load_total(write_csv_files(tmp_path, data=pd.DataFrame({"month": MONTHS} | columns))) == total.sum()
    )


def test_load_with_receipts_and_issues_asks_and_reverses_the_sign_of_issues(tmp_path):
    lines = generate_unnamed_lines()[list("adh")].assign(movement=np.resize([601, 101], 360))
    lines["h"] *= np.where(lines.movement == 601, -1, 1)
    write_csv_files(tmp_path, data=lines.rename(columns={"h": "quantity"}))
    with pytest.raises(AmbiguousInputError, match="both directions"):
        load_directory(tmp_path)
    assert load_total(tmp_path, filters={"movement": ("601",)}) == -lines.h[::2].sum()


def test_load_with_a_day_book_uses_the_debits_of_sales_vouchers(tmp_path):
    lines = generate_unnamed_lines()
    types = np.resize(["Sales", "Payment", "Receipt", "Purchase", "Sales Order", "Receipt", "Receipt"], 360)
    is_credit = np.isin(types, ["Receipt", "Purchase"])
    table = lines[["a"]].assign(Type=types, Debit=lines.f.mask(is_credit), Credit=lines.f.where(is_credit))
    assert load_total(write_csv_files(tmp_path, data=table)) == lines.f[types == "Sales"].sum()


def test_load_with_a_product_called_draft_keeps_it(tmp_path):
    sales = generate_sales(("Draft", "Bottled"))
    assert (
        load_total(write_csv_files(tmp_path, sales=sales.rename(columns={"region": "Type"})))
        == sales.sales.sum()
    )


@pytest.mark.parametrize(("regions", "expected_length"), [(("North", "South"), 20), (("North",), 24)])
def test_load_with_trailing_zeros_drops_them_only_if_several_series_share_them(
    tmp_path, regions, expected_length
):
    sales = generate_sales(regions)
    sales.loc[sales.month >= MONTHS[20], "sales"] = 0
    assert load_directory(write_csv_files(tmp_path, sales=sales)).panel.history_length == expected_length
    assert load_directory(tmp_path, unfinished="keep").panel.history_length == 24


def test_load_with_a_store_that_changes_region_keeps_one_history_in_its_current_region(tmp_path):
    sales = generate_sales("ABCD").rename(columns={"region": "store"})
    is_north = (sales.store == "A") | ((sales.store == "B") & (sales.month < MONTHS[20]))
    dataset = load_directory(write_csv_files(tmp_path, sales=sales.assign(area=np.where(is_north, "N", "S"))))
    assert dataset.panel.static_features.area.tolist() == ["N", "S", "S", "S"]
    assert "“area” has changed for B" in dataset.notices[0].message


def test_load_with_a_sparse_column_that_the_newest_file_lacks_stacks_every_year(tmp_path):
    sales = generate_sales().assign(
        bonus=np.where(np.arange(72) % 7 + np.arange(72) // 36, np.nan, np.arange(72))
    )
    assert load_total(write_csv_files(tmp_path, y2023=sales[:36], y2024=sales[36:])) == sales.sales.sum()


def test_load_with_equal_orders_that_have_distinct_ids_reports_no_repeats(tmp_path):
    orders = pd.DataFrame({"order_id": range(120), "date": np.repeat(MONTHS, 5), "quantity": 2})
    assert "duplicates" not in [
        notice.cause for notice in load_directory(write_csv_files(tmp_path, a=orders)).notices
    ]


def test_load_with_ids_that_a_spreadsheet_rounded_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"row 2: .*spreadsheet has rounded"):
        load_directory(write_csv_files(tmp_path, sales=generate_sales(("4.00638E+12", "5.01234E+12"))))


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 999),
    is_wide=st.booleans(),
    has_total=st.booleans(),
    has_statuses=st.booleans(),
    repeat_count=st.integers(0, 1),
    excluded=st.sampled_from([{}, {"region": ("West",)}]),
    start=st.sampled_from([None, MONTHS[5]]),
)
def test_load_with_any_layout_accounts_for_every_row_and_amount(
    tmp_path_factory, seed, is_wide, has_total, has_statuses, repeat_count, excluded, start
):
    sales = generate_sales(seed=seed).assign(type="Invoice")
    if has_statuses and not is_wide:
        sales["type"] = np.random.default_rng(seed).choice(
            ["Invoice", "Invoice", "Void", "Credit note"], len(sales)
        )
    is_used = ~sales.region.isin(excluded.get("region", ())) & (sales.month >= (start or ""))
    expected_total = (sales.sales * sales.type.map({"Invoice": 1, "Void": 0, "Credit note": -1}))[
        is_used
    ].sum()
    table = append_total(sales, "Total") if has_total else sales
    if is_wide:
        table = table.pivot_table("sales", "region", "month").reset_index()
    repeat_count *= not (is_wide or has_total or has_statuses)
    table = pd.concat([table, table[:repeat_count]])
    dataset = load_directory(
        write_csv_files(tmp_path_factory.mktemp("data"), sales=table), excluded=excluded, start=start
    )

    totals = dataset.control_totals
    parts = (totals.used_totals, *totals.exclusions)
    total_row_count = sum(
        notice.occurrence_count for notice in dataset.notices if notice.cause == "total_row"
    )
    assert sum(part.row_count for part in parts) + total_row_count == len(table)
    assert sum(part.total for part in parts) == sales.sales.sum() + sales.sales[:repeat_count].sum()
    assert totals.used_totals.total == np.nansum(dataset.panel.values) == expected_total


def test_load_with_an_unnamed_total_rounded_to_tens_leaves_it_out(tmp_path):
    sales = generate_sales()
    table = append_total(sales, "Jumla")
    table["sales"] = table.sales.where(table.region != "Jumla", table.sales.round(-1))
    assert load_total(write_csv_files(tmp_path, sales=table)) == sales.sales.sum()


def test_load_with_a_year_to_date_for_each_series_forecasts_the_monthly_column(tmp_path):
    sales = generate_sales().rename(columns={"sales": "MTD"})
    sales["Sales YTD"] = sales.groupby(["region", sales.month.str[:4]]).MTD.cumsum()
    assert load_total(write_csv_files(tmp_path, sales=sales)) == sales.MTD.sum()


@pytest.mark.parametrize(
    ("column", "labels", "signs"),
    [
        ("Paid by", ["Invoice", "Transfer", "Cash"], [1, 1, 1]),
        ("Payment method", ["Invoice", "Prepayment", "Invoice"], [1, 1, 1]),
        ("Doc type", ["INV", "INV", "CRN"], [1, 1, -1]),
        ("Country", ["IN", "IN", "CN"], [1, 1, 1]),
        ("Status", ["complete", "payment_failed", "complete"], [1, 0, 1]),
        ("Unit", ["EA", "PCS", "Each"], [1, 1, 1]),
        ("Pack", ["Bottle", "Box", "Bag"], [1, 1, 1]),
    ],
)
def test_load_with_a_label_column_applies_only_real_statuses(tmp_path, column, labels, signs):
    sales = generate_sales().assign(**{column: labels * 24})
    expected_total = (sales.sales * (signs * 24)).sum()
    assert load_total(write_csv_files(tmp_path, sales=sales)) == expected_total


def test_load_with_sap_periods_gives_months(tmp_path):
    sales = generate_sales()
    table = sales.assign(month=pd.to_datetime(sales.month).dt.strftime("0%m.%Y"))
    panel = load_directory(write_csv_files(tmp_path, sales=table.rename(columns={"month": "Period"}))).panel
    assert (str(panel.dates[0])[:10], panel.values.shape) == ("2023-01-01", (3, 24))
