"""Generated orders, written in the export layouts of accounting and shop systems."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import load_directory

PRICES = {"Kettle": 24.5, "Teapot": 18.0, "Strainer": 4.25}


def generate_order_lines():
    """Return eight orders a day for 45 days. ``kind`` is sale, cancelled or credit."""
    rng = np.random.default_rng(0)
    rows = []
    for order, date in enumerate(np.repeat(pd.date_range("2024-03-01 10:17:23", periods=45), 8), 1001):
        kind = rng.choice(["sale", "cancelled", "credit"], p=[0.86, 0.07, 0.07])
        for line, product in enumerate(rng.permutation(list(PRICES))[: rng.integers(1, 4)], 1):
            rows.append((order, line, date, kind, f"Customer {order % 37}", product, rng.integers(1, 7)))
    lines = pd.DataFrame(rows, columns=["order", "line", "day", "kind", "customer", "item", "quantity"])
    lines["price"] = lines.item.map(PRICES)
    lines["amount"] = lines.quantity * lines.price
    return lines.assign(order_total=lines.groupby("order").amount.transform("sum"))


def write_quickbooks_report(lines, directory):
    """Sales by Product/Service Detail: a block per product, with a running balance and totals."""
    lines = lines[lines.kind != "cancelled"]
    header = ["", "Date", "Transaction Type", "Num", "Customer", "Qty", "Sales Price", "Amount", "Balance"]
    rows = [["Sales by Product/Service Detail"], ["March 1 - April 14, 2024"], [], header]
    signs = np.where(lines.kind == "credit", -1, 1)
    lines = lines.assign(quantity=lines.quantity * signs, amount=lines.amount * signs)
    for item, block in lines.groupby("item"):
        rows.append([item])
        for line, balance in zip(block.itertuples(), block.amount.cumsum(), strict=True):
            document = "Credit Memo" if line.kind == "credit" else "Invoice"
            details = [line.order, line.customer, line.quantity, line.price, line.amount, balance]
            rows.append(["", f"{line.day:%m/%d/%Y}", document, *details])
        rows.append([f"Total for {item}", "", "", "", "", block.quantity.sum(), "", block.amount.sum()])
    rows += [
        ["TOTAL", "", "", "", "", lines.quantity.sum(), "", lines.amount.sum()],
        [],
        ["Accrual basis Monday"],
    ]
    pd.DataFrame(map(pd.Series, rows)).to_excel(directory / "report.xlsx", header=False, index=False)


def write_xero_invoices(lines, directory):
    """A credit note has a positive quantity and a negative price, and each line repeats the invoice's total."""
    signs = np.where(lines.kind == "credit", -1, 1)
    columns = {
        "ContactName": lines.customer,
        "POCountry": "",
        "InvoiceNumber": "INV-" + lines.order.astype(str),
        "InvoiceDate": lines.day.dt.strftime("%d/%m/%Y"),
        "DueDate": (lines.day + pd.Timedelta(days=30)).dt.strftime("%d/%m/%Y"),
        "Total": lines.order_total * signs,
        "InvoiceAmountDue": 0,
        "InventoryItemCode": lines.item,
        "Quantity": lines.quantity,
        "UnitAmount": lines.price * signs,
        "LineAmount": lines.amount * signs,
        "AccountCode": 200,
        "Currency": "GBP",
        "Type": np.where(lines.kind == "credit", "Sales credit note", "Sales invoice"),
        "Status": np.where(lines.kind == "cancelled", "Voided", "Paid"),
    }
    pd.DataFrame(columns).to_csv(directory / "SalesInvoices.csv", index=False)


def write_odoo_orders(lines, directory):
    """An order's own fields are only on its first line."""
    order_fields = {
        "Order Reference": "S0" + lines.order.astype(str),
        "Order Date": lines.day.astype(str),
        "Customer": lines.customer,
        "Status": lines.kind.map({"sale": "Sales Order", "cancelled": "Cancelled", "credit": "Quotation"}),
        "Total": lines.order_total,
    }
    line_fields = {
        "Order Lines/Product": lines.item,
        "Order Lines/Quantity": lines.quantity,
        "Order Lines/Unit Price": lines.price,
    }
    table = pd.DataFrame(order_fields).where(lines.line == 1).assign(**line_fields)
    table.to_csv(directory / "sale.order.csv", index=False)


def write_woocommerce_orders(lines, directory):
    columns = {
        "Order Number": lines.order,
        "Order Status": lines.kind.map({"sale": "Completed", "cancelled": "Failed", "credit": "Refunded"}),
        "Order Date": lines.day.dt.strftime("%Y-%m-%d %H:%M"),
        "Customer Note": np.where(lines.order % 9, "", "Ring twice,\nthen wait"),
        "Order Total Amount": lines.order_total,
        "Item #": lines.line,
        "Item Name": lines.item,
        "Quantity (- Refund)": lines.quantity,
        "Item Cost": lines.price,
    }
    pd.DataFrame(columns).to_csv(directory / "orders.csv", index=False, encoding="utf-8-sig")


def write_amazon_orders(lines, directory):
    """The All Orders report is tab-delimited and newest first, and its item price is the line's amount."""
    columns = {
        "amazon-order-id": "202-" + lines.order.astype(str) + "553-0463502",
        "purchase-date": lines.day.dt.strftime("%Y-%m-%dT%H:%M:%S+00:00"),
        "last-updated-date": (lines.day + pd.to_timedelta(lines.order, "min")).dt.strftime(
            "%Y-%m-%dT%H:%M:%S+00:00"
        ),
        "order-status": np.where(lines.kind == "sale", "Shipped", "Cancelled"),
        "sales-channel": np.where(lines.order % 5, "Amazon.co.uk", "Amazon.de"),
        "sku": lines.item,
        "item-status": np.where(lines.kind == "sale", "Shipped", ""),
        "quantity": lines.quantity,
        "currency": np.where(lines.order % 5, "GBP", "EUR"),
        "item-price": lines.amount,
    }
    pd.DataFrame(columns)[::-1].to_csv(directory / "orders.txt", sep="\t", index=False)


@pytest.mark.parametrize(
    ("write_export", "credit_sign"),
    [
        (write_quickbooks_report, -1),
        (write_xero_invoices, -1),
        (write_odoo_orders, 0),
        (write_woocommerce_orders, 0),
        (write_amazon_orders, 0),
    ],
)
def test_load_with_system_export_gives_net_units_by_product_and_day(tmp_path, write_export, credit_sign):
    lines = generate_order_lines()
    write_export(lines, tmp_path)
    panel = load_directory(tmp_path).panel
    lines["net"] = lines.quantity * lines.kind.map({"sale": 1, "cancelled": 0, "credit": credit_sign})
    expected = lines.pivot_table("net", "item", "day", "sum", fill_value=0)
    assert panel.series_names == list(expected.index)
    np.testing.assert_array_equal(panel.values, expected)
