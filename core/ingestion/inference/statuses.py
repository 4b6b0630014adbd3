"""Classifies history rows by a column of order statuses or document types."""

import re
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from core.common import keywords
from core.common.arrays import Bools
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS

MAX_STATUS_COUNT = 30
_STATUS_KEYWORDS = "status state estado statut stato durum"
_TYPE_KEYWORDS = "type typ tipo doc document belegart"
# Invoice and Transfer are also ways to pay.
_PAYMENT_KEYWORDS = "payment paid pay tender method terms zahlungsart zahlart paiement pago"
_PAYMENT_LABEL_PATTERN = re.compile(r"((credit|debit) )?card|paypal|visa|mastercard")
_CANCELLATION_KEYWORDS = "cancelled canceled void voided storniert storno"


class RowStatus(Enum):
    VALID = auto()
    INVOICE = auto()
    # A sale, unless the file also has the invoices that follow it.
    ORDER = auto()
    # An order that did not happen or was refunded whole.
    CANCELLED = auto()
    # A document of its own that reverses part of an earlier sale.
    CREDIT = auto()
    OTHER_DOCUMENT = auto()


_LABEL_PATTERNS = {
    RowStatus.VALID: r"(partially )?(paid|shipped|fulfilled)|complete(d)?|delivered|processing|authori[sz]ed|posted"
    r"|done|open|closed|confirmed|invoiced|ok|bezahlt|geliefert|abgeschlossen|pagad[oa]|entregad[oa]|payée?|livrée?",
    RowStatus.INVOICE: r"(cash |pos )?sales?|(sales? |tax |customer |out )?invoice|sales receipt|inv|accrec|rechnung"
    r"|verkauf|facture|vente|factura|venta|fattura|factuur",
    RowStatus.ORDER: r"(sales? )?order|auftrag|bestellung|pedido|commande",
    RowStatus.CANCELLED: r"(order )?cancell?(ed|ation)?( .*)?|void(ed)?|deleted|trash"
    r"|(payment |order )?(failed|rejected|declined)"
    r"|(checkout )?draft( .*)?|quot(e|ation)( sent)?|(fully )?refunded|returned|storn(o|iert)|annul(ée?|lat[oa])"
    r"|(anul|cancel)ad[oa]|geannuleerd|iptal|отмен\w+|erstattet|remboursée?|reembolsad[oa]",
    RowStatus.CREDIT: r"(sales? |customer )?(credit (note|memo)s?|returns?|refunds?)( receipt)?|out refund|accreccredit"
    r"|gutschrift|retoure|avoir|retour|devoluci[oó]n|nota d[ei] cr[eé]dito|abono|reso|creditnota|возврат|iade",
    RowStatus.OTHER_DOCUMENT: r"(\w+ )?(over|pre)?payment|receipt|purchase( .*)?|(vendor )?bill"
    r"|journal( entry)?|contra|transfer|deposit|expense|estimate"
    r"|(.* )?fee|(stock |inventory )?adjustment|(debit|delivery) note"
    r"|zahlung|einkauf|angebot|lieferschein|pago|compra|paiement|achat|devis",
}
# These abbreviations have other meanings, so they count only in a column of types that holds nothing else.
_DOCUMENT_CODES = dict.fromkeys(
    ("inv", "in", "iv", "si", "re", "fa", "f2"), RowStatus.INVOICE
) | dict.fromkeys(("crn", "cn", "cm", "cr", "sc", "gs", "av", "g2"), RowStatus.CREDIT)


@dataclass(frozen=True, eq=False)
class StatusColumn:
    """``statuses`` has the status of each raw value of ``column``, or None if it needs no action."""

    column: Column
    statuses: list[RowStatus | None]

    def build_row_mask(self, *statuses: RowStatus) -> Bools:
        return np.array([status in statuses for status in self.statuses])[self.column.codes]


def find_status_columns(columns: list[Column]) -> list[StatusColumn]:
    """Return those of ``columns`` that mark some rows as cancelled, as credits or as other documents."""
    columns = columns[:MAX_INFERENCE_COLUMNS]
    status_columns = []
    for column in columns:
        statuses = _classify_flags(column) or _classify_labels(column)
        if {RowStatus.CANCELLED, RowStatus.CREDIT, RowStatus.OTHER_DOCUMENT}.intersection(statuses):
            status_columns.append(StatusColumn(_fill_order_lines(column, columns), statuses))
    return status_columns


def _classify_flags(column: Column) -> list[RowStatus | None]:
    """A column named like "Cancelled" or "Cancelled at" marks a row by a true value or a date."""
    words = set(keywords.split_words(column.name)) - {"is", "at", "on", "date", "flag", "order"}
    if len(words) != 1 or words.isdisjoint(_CANCELLATION_KEYWORDS.split()):
        return []
    if column.is_date:
        is_set = ~column.null_value_mask
    elif column.distinct_count <= 3:
        is_set = (column.distinct_numbers == 1) | np.isin(
            column.normalized_texts, ["x", "y", "ja", "oui", "sí"]
        )
    else:
        return []
    return [RowStatus.CANCELLED if flag else None for flag in is_set]


def _classify_labels(column: Column) -> list[RowStatus | None]:
    if not 1 < len(column.raw_values) <= MAX_STATUS_COUNT:
        return []
    labels = [" ".join(keywords.split_words(text.removeprefix("wc-"))) for text in column.normalized_texts]
    has_status_name = keywords.contains_keyword(column.name, _STATUS_KEYWORDS)
    if not has_status_name and (
        keywords.contains_keyword(column.name, _PAYMENT_KEYWORDS)
        or any(map(_PAYMENT_LABEL_PATTERN.fullmatch, labels))
    ):
        return []
    coded_statuses = [_DOCUMENT_CODES.get(text) for text in column.normalized_texts]
    if set(coded_statuses) == {RowStatus.INVOICE, RowStatus.CREDIT} and keywords.contains_keyword(
        column.name, _TYPE_KEYWORDS
    ):
        return coded_statuses
    statuses = [
        next((status for status, pattern in _LABEL_PATTERNS.items() if re.fullmatch(pattern, label)), None)
        for label in labels
    ]
    has_documents = RowStatus.INVOICE in statuses or RowStatus.ORDER in statuses
    # A beer can be called Draft, so one word is no evidence that the column holds statuses.
    if not (has_documents or RowStatus.VALID in statuses or has_status_name):
        return []
    replacements: dict[RowStatus | None, RowStatus | None] = {}
    if RowStatus.INVOICE in statuses:
        replacements[RowStatus.ORDER] = RowStatus.OTHER_DOCUMENT
    if not has_documents:
        replacements = {RowStatus.OTHER_DOCUMENT: None, RowStatus.CREDIT: RowStatus.CANCELLED}
    return [replacements.get(status, status) for status in statuses]


def _fill_order_lines(column: Column, columns: list[Column]) -> Column:
    """If an export writes each order's fields only on its first line, copy ``column`` to the other lines."""
    for order_column in columns[:3] if column.blank_value_mask.any() else ():
        is_first_line = np.diff(order_column.codes, prepend=-1) != 0
        if any(np.array_equal(other.filled_row_mask, is_first_line) for other in columns):
            first_lines = np.maximum.accumulate(np.where(is_first_line, np.arange(len(is_first_line)), 0))
            return Column(column.name, column.codes[first_lines], column.raw_values)
    return column
