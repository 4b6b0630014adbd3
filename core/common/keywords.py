"""Keywords that are common in file and column names. Inference relies on structure, and uses them to break ties."""

import re
import unicodedata
from functools import cache

DATE_KEYWORDS = (
    "date datum fecha data day week month quarter year period time timestamp datetime ds monat jahr mois"
)
VALUE_KEYWORDS = (
    "sales sale sold units quantity qty volume demand revenue turnover amount value target y count cnt "
    "umsatz absatz menge ventas ventes vendas cantidad quantité quantità quantidade anzahl aantal antal ilość "
    "miktar adet количество 数量"
)
NON_VALUE_KEYWORDS = "id nbr no number code price cost discount year month day week hour rate promo promotion"
KEY_KEYWORDS = (
    "store shop item product sku article dept department category family region country customer series"
)
PRODUCT_KEYWORDS = (
    "item product productline sku article artikel dept department category family brand warengruppe material "
    "producto produit produkt"
)
LOCATION_KEYWORDS = "store shop branch outlet filiale region country territory market channel"
HISTORY_KEYWORDS = "train training history historical actuals sales orders umsatz"
FUTURE_KEYWORDS = "test future predict forecast"
TEMPLATE_KEYWORDS = "submission template"
HOLIDAY_KEYWORDS = "holiday holidays event events feiertag feiertage festivo"
PROMOTION_KEYWORDS = "promo promotion discount markdown deal offer campaign coupon rabatt aktion"
PRICE_KEYWORDS = "price preis precio prix"
COST_KEYWORDS = "cost kosten coste costo coût"
ANY_COST_KEYWORDS = f"{COST_KEYWORDS} cogs wareneinsatz"
PRICE_OR_COST_KEYWORDS = f"{PRICE_KEYWORDS} {COST_KEYWORDS}"
QUANTITY_KEYWORDS = (
    "unit units quantity qty volume demand count pieces menge absatz stück cantidad quantité quantità quantidade "
    "anzahl aantal antal ilość miktar adet количество 数量"
)
REVENUE_KEYWORDS = "sales sale revenue turnover amount value umsatz ventas ventes vendas"
ORDER_KEYWORDS = "order invoice transaction receipt ticket bestellung rechnung"
OPEN_ORDER_KEYWORDS = "open purchase po pos inbound incoming outstanding pending transit offene bestellungen"
WEIGHT_KEYWORDS = "weight weights"
RESCHEDULED_KEYWORDS = "transferred moved cancelled canceled"
TOTAL_KEYWORDS = (
    "total totals subtotal sum summe gesamt gesamtergebnis totale totaal razem toplam итого всего 合計 合计 "
    "yhteensä summa totalt celkem összesen σύνολο"
)
RETURN_KEYWORDS = "credit credits return returns refund refunds gutschrift retoure avoir devoluciones"

# A shorter keyword matches only a whole word.
_MIN_AFFIX_LENGTH = 4


def normalize_name(text: str) -> str:
    """Return ``text`` in a canonical form for comparison: NFKC, single spaces and lower case."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).lower()


@cache
def split_words(name: str) -> tuple[str, ...]:
    """Split ``name`` into case-folded words at non-letters and camelCase boundaries."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+", spaced_name.casefold()))


def contains_keyword(name: str, keywords: str) -> bool:
    """Return whether a word of ``name`` matches one of the space-separated ``keywords``.

    A keyword of at least ``_MIN_AFFIX_LENGTH`` letters also matches as a prefix or suffix of a word.
    """
    return any(_is_keyword_match(word, keyword) for word in split_words(name) for keyword in keywords.split())


def is_revenue_name(name: str) -> bool:
    """Return whether a column called ``name`` may hold money, as Sales may and Sales quantity does not."""
    return contains_keyword(name, REVENUE_KEYWORDS) and not contains_keyword(name, QUANTITY_KEYWORDS)


def _is_keyword_match(word: str, keyword: str) -> bool:
    if len(keyword) < _MIN_AFFIX_LENGTH:
        return word == keyword
    return word.startswith(keyword) or word.endswith(keyword)
