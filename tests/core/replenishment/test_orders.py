"""Sales are steady, and the service level is 50%, so that each quantity can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.config import FileRole, InventoryField
from core.pipeline.planning_config import Override
from core.pipeline.runner import run_pipeline
from core.planning.plan import build_plan
from core.replenishment.editing import place_orders, set_item_setting, set_quantity
from core.replenishment.orders import compute_order_plan
from core.replenishment.projection import project_item_stock, project_stock_flows
from core.reporting.order_tables import build_orders_table
from core.reporting.report.blocks import TableBlock
from core.reporting.report.sheets import build_workbook_report
from core.reporting.supplier_orders import list_safe_names, write_supplier_files
from core.services.datasets import load_dataset
from core.services.projects import list_updates, prepare_update, update_project
from core.storage.project_file import open_project, save_project
from tests.helpers import (
    apply_overrides,
    build_plan_from_directory,
    build_project_state,
    build_stored_plan,
    generate_weekly_sales,
    load_directory,
    write_csv_files,
)

STOCK = "item,on hand\nTea,250\nJam,0\nOil,5000\n"
PARAMETERS = (
    "item,supplier,lead time,service level,unit cost\nTea,Acme,2,50%,2\nJam,Acme,2,50%,3\nOil,Bulk,2,50%,1\n"
)


def build_orders(directory, **files):
    files = {"sales": generate_weekly_sales(), "stock": STOCK, "item_parameters": PARAMETERS} | files
    return compute_order_plan(build_plan_from_directory(write_csv_files(directory, **files)))


def get_column(orders, name="quantity"):
    return build_orders_table(orders).set_index("item")[name].to_dict()


def get_messages(orders):
    return " ".join(notice.message for notice in orders.notices)


def apply_plan_config(orders, plan_config):
    return compute_order_plan(orders.plan.apply_config(plan_config))


def set_value(orders, scope, field, text):
    return apply_plan_config(
        orders, set_item_setting(orders.plan.plan_config, scope, field, text, orders.plan.panel.period)
    )


def test_quantities_cover_the_lead_time_and_review_period(tmp_path):
    orders = build_orders(tmp_path)
    assert get_column(orders) == {"Tea": 50, "Jam": 40, "Oil": 0}
    assert get_column(orders, "status") == {"Tea": "order", "Jam": "short", "Oil": "excess"}
    assert get_column(orders, "stock_out_date") == {"Tea": "2025-01-23", "Jam": "2025-01-06", "Oil": ""}
    assert get_column(orders, "order_value") == {"Tea": 100, "Jam": 120, "Oil": 0}
    assert get_column(orders, "excess_stock")["Oil"] == 5000 - 30 - 10
    table = build_orders_table(orders)
    explained_needs = table.eval("forecast_demand + safety_stock - on_hand - on_order - lost_before_arrival")
    assert explained_needs.to_numpy() == pytest.approx(table["need"].to_numpy(), abs=1e-3)


@pytest.mark.parametrize(
    "stock",
    [
        "SKU;Bestand\ntea ;250,0\nJAM;0\nOil;5.000,0\n",
        "item,bin,qty\nTea,A,200\nTea,B,50\nJam,A,0\nOil,A,5000\nTotal,,5250\n",
        "item,stock value,safety stock,closing stock\nTea,9,9,250\nJam,9,9,-4\nOil,9,9,5000\n",
        "date,item,on_hand\n2025-01-05,Tea,250\n2025-01-05,Jam,0\n2025-01-05,Oil,5000\n2025-01-05,Tea,250\n",
    ],
)
def test_stock_as_systems_export_it_gives_the_same_orders(tmp_path, stock):
    assert get_column(build_orders(tmp_path, stock=stock)) == {"Tea": 50, "Jam": 40, "Oil": 0}


@pytest.mark.parametrize(
    "stock", ["item,on hand\nTea,250\nSalt,1\nJam,\n", "item,on hand\nTea,250\nOil,n/a\nSalt,1\n"]
)
def test_item_without_a_stock_figure_gets_no_quantity(tmp_path, stock):
    orders = build_orders(tmp_path, stock=stock)
    assert get_column(orders, "status") == {
        "Tea": "order",
        "Jam": "no_stock_figure",
        "Oil": "no_stock_figure",
    }
    assert np.isnan(get_column(orders)["Jam"])
    assert "(Salt)" in get_messages(orders)


def test_stock_from_an_earlier_period_is_not_used_and_later_stock_moves_the_order_date(tmp_path):
    outdated = build_orders(tmp_path, stock="date,item,on hand\n2024-11-30,Tea,250\n")
    assert not outdated.is_planned.any()
    assert "orders are planned from 2025-01-06" in get_messages(outdated)
    later = build_orders(tmp_path, stock="date,item,on hand\n2025-01-13,Tea,250\n")
    assert (get_column(later)["Tea"], get_column(later, "arrival_date")["Tea"]) == (50, "2025-01-27")


def test_open_orders_count_what_is_still_to_come_within_the_protection_period(tmp_path):
    open_orders = (
        "po,item,order date,due date,ordered,received,status\n"
        "1,Tea,2024-12-01,2025-01-08,30,10,Open\n2,Tea,2024-12-01,2024-12-30,5,0,Open\n"
        "3,Tea,2024-12-01,2025-01-09,99,0,Cancelled\n4,Tea,2024-12-01,2025-03-01,99,0,Open\n"
        "5,Tea,2024-01-01,2024-02-01,99,0,Open\n6,Tea,2024-12-01,,7,0,Open\n"
    )
    orders = build_orders(tmp_path, open_orders=open_orders)
    assert get_column(orders)["Tea"] == 50 - 20 - 5 - 7
    for text in (
        "1 row overdue: row 3",
        "over 90 days overdue: row 6",
        "without a due date: row 7",
        "closed order",
    ):
        assert text in get_messages(orders)


@pytest.mark.parametrize(
    ("header", "cell"),
    [("lead time", "3"), ("Lead time (days)", "21"), ("LT", "3 wks"), ("lead_time_working_days", "15")],
)
def test_lead_time_is_read_in_its_own_unit(tmp_path, header, cell):
    orders = build_orders(tmp_path, item_parameters=f"item,{header},moq,case pack\nTea,{cell},10,6\n")
    assert get_column(orders, "lead_time") == {"Tea": 3, "Jam": 3, "Oil": 3}
    assert "2 items without a lead time" in get_messages(orders)
    assert get_column(orders)["Tea"] % 6 == 0


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"stock": "item,on hand\nTea,1\nJam,2\nOil,3\nA,4\nB,5\nC,lots\n"}, "stock.csv, row 7: “lots”"),
        (
            {"item_parameters": "item,lead time\nTea,-1\n"},
            "item_parameters.csv, row 2: “-1”.*from 0 to 1500 days",
        ),
        ({"item_parameters": "item,lead time,service level\nTea,1,100%\n"}, "row 2.*5% to 99.9%"),
        ({"open_orders": "item,qty,UOM,due date\nTea,5,CS,2025-01-08\n"}, "row 2: the quantity is in “CS”"),
        (
            {"item_parameters": "item,lead time\nTea,60\n"},
            "names no unit, and in weeks it would be over a year",
        ),
        ({"item_parameters": "item,lead time,holding cost\nTea,1,20%\n"}, "row 2.*is a percentage"),
        (
            {"open_orders": "item,qty,due date\nTea,5,2025-01-08\nJam,six,2025-01-08\n"},
            "open_orders.csv, row 3: “six”",
        ),
    ],
)
def test_invalid_cell_names_its_file_row_and_cause(tmp_path, files, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build_orders(tmp_path, **files)


def test_stock_that_is_coarser_than_the_series_is_not_copied_to_each(tmp_path):
    sales = pd.concat([generate_weekly_sales().assign(shop=shop) for shop in ("North", "South")])
    dataset = load_directory(write_csv_files(tmp_path, sales=sales, stock=STOCK))
    assert not dataset.inventory
    assert any("no column for “shop”" in notice.message for notice in dataset.notices)


def test_product_list_keeps_its_groups_and_also_gives_stock_and_parameters(tmp_path):
    products = "item,family,stock,lead time\nTea,Dry,250,2\nJam,Wet,0,2\nOil,Wet,5000,2\n"
    plan = build_plan_from_directory(
        write_csv_files(tmp_path, sales=generate_weekly_sales(), products=products)
    )
    assert plan.result.dataset.import_config.files["products.csv"] is FileRole.SIDE
    orders = set_value(compute_order_plan(plan), (), InventoryField.SERVICE_LEVEL, "50%")
    assert get_column(orders) == {"Tea": 50, "Jam": 40, "Oil": 0}


def test_narrower_setting_overrides_the_file_which_overrides_the_default(tmp_path):
    orders = build_orders(tmp_path)
    orders = set_value(orders, (("item", "Tea"),), InventoryField.LEAD_TIME, "4")
    orders = set_value(orders, (("supplier", "acme"),), InventoryField.LEAD_TIME, "7 days")
    orders = set_value(orders, (), InventoryField.LEAD_TIME, "9")
    assert get_column(orders, "lead_time") == {"Tea": 4, "Jam": 1, "Oil": 2}
    with pytest.raises(InputError, match="Pack size: “six” is not a number"):
        set_value(orders, (), InventoryField.PACK_SIZE, "six")


def test_orders_follow_an_override(tmp_path):
    plan = build_orders(tmp_path).plan
    plan = apply_overrides(plan, Override((("item", "Tea"),), "2025-01-20", "2025-01-27", "set", 400))
    assert get_column(compute_order_plan(plan)) == {"Tea": 350, "Jam": 40, "Oil": 0}


def test_horizon_extends_to_the_lead_time_plus_review_period(tmp_path):
    orders = build_orders(tmp_path, item_parameters="item,lead time,review period\nTea,20,4\n")
    assert orders.plan.result.dataset.horizon == 24
    assert orders.is_planned.all()


def test_projections_follow_the_arrivals_and_the_report_adds_up(tmp_path):
    orders = build_orders(tmp_path)
    tea = orders.plan.panel.series_names.index("Tea")
    assert project_item_stock(orders, tea).means == pytest.approx([250, 150, 50, 100, 0], abs=1.5)
    flows = project_stock_flows(orders)
    assert flows.receipts[tea, :5].tolist() == [0, 0, 50, 100, 100]
    blocks = build_workbook_report(orders.plan).sheets["Inventory"]
    table = next(block.frame for block in blocks if isinstance(block, TableBlock))
    assert table["Opening stock"][0] == 250 * 2 + 5000
    # Jam sells nothing until its order arrives.
    assert table["Sold"].sum() == pytest.approx(13 * 100 * 2 + 11 * 40 * 3 + 13 * 10)


def test_placed_orders_are_saved_exported_and_carried_through_an_update(tmp_path):
    directory, new_directory = tmp_path / "in", tmp_path / "new"
    directory.mkdir()
    new_directory.mkdir()
    orders = build_orders(directory)
    tea = orders.plan.panel.series_names.index("Tea")
    orders = apply_plan_config(orders, set_quantity(orders, tea, "80"))
    orders = apply_plan_config(orders, place_orders(orders, np.arange(3)))
    state = open_project(
        save_project(build_project_state(orders.plan), tmp_path / "a.shelfcast", Progress()), Progress()
    )
    orders = compute_order_plan(build_stored_plan(state))
    (path,) = write_supplier_files(orders, np.arange(3), tmp_path)
    assert pd.read_csv(path).set_index("item")["Quantity"].to_dict() == {"Tea": 80, "Jam": 40}

    def update_orders():
        config, source = prepare_update(state, [new_directory], Progress())
        update = list_updates(state, config, load_dataset(config, Progress(), source), Progress())["replace"]
        updated = update_project(state, update)
        result = run_pipeline(updated.config, updated.dataset, Progress())
        return compute_order_plan(build_plan(result, updated.plan_config))

    write_csv_files(new_directory, sales=generate_weekly_sales(extra_week_count=1), stock=STOCK)
    assert not update_orders().is_planned.any()
    write_csv_files(new_directory, stock=STOCK.replace("250", "150"))
    assert get_column(update_orders())["Tea"] == 300 - 150 - 80


def test_filtered_project_holds_no_other_items_stock(tmp_path):
    write_csv_files(tmp_path, sales=generate_weekly_sales(), stock=STOCK, item_parameters=PARAMETERS)
    plan = build_plan_from_directory(tmp_path, filters={"item": ("Tea",)})
    state = open_project(
        save_project(build_project_state(plan), tmp_path / "a.shelfcast", Progress()), Progress()
    )
    assert [table.keys["item"].tolist() for table in state.dataset.inventory] == [["Tea"], ["Tea"]]


def test_supplier_names_become_distinct_file_and_sheet_names():
    assert list_safe_names(["../A/B", "a:b", "=x[1]", "Summary", "CON", "?"]) == [
        "A B", "a b 2", "x 1", "Summary 2", "CON 2", "Supplier",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "files",
    [
        {"stock": "item,Cases on hand,Units per case\nTea,25,10\nJam,0,10\nOil,500,10\n"},
        {"stock": "item,Stock status,Qty\nTea,Free,250\nTea,Damaged,500\nJam,Quarantine,70\nOil,Free,5000\n"},
        {
            "stock": "date,item,on hand\n2024-12-23,Tea,9\n2024-12-30,Tea,250\n2024-12-30,Jam,0\n2024-12-30,Oil,5000\n"
        },
        {"open_orders": "item,qty,due date\n"},
        {"open_orders": "item,qty,due date,Closed\nTea,30,2025-01-08,Y\nJam,-5,2025-01-08,N\n"},
        {
            "open_orders": "item,qty,requested date,confirmed date\nTea,30,2025-06-02,\nOil,5,2025-01-08,2025-01-09\n"
        },
        {
            "item_parameters": "item,lead time,unit,service level\nTea,14,days,50\nJam,2,weeks,50\nOil,1,month,50\n"
        },
        {"item_parameters": "item,preferred,lead time,service level\nTea,N,8,50\nTea,Y,2,50\nJam,Y,2,50\n"},
    ],
)
def test_statuses_units_and_flags_of_an_export_are_understood(tmp_path, files):
    assert get_column(build_orders(tmp_path, **files)) == {"Tea": 50, "Jam": 40, "Oil": 0}


@pytest.mark.parametrize("placeholder", ["TBD", "9999-12-31", "00.00.0000"])
def test_placeholder_due_date_counts_as_none(tmp_path, placeholder):
    orders = build_orders(
        tmp_path, open_orders=f"item,qty,due date\nTea,20,2025-01-08\nTea,7,{placeholder}\n"
    )
    assert get_column(orders)["Tea"] == 50 - 27
    assert "1 row on order without a due date" in get_messages(orders)
