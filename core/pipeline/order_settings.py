"""What the planner has loaded, typed and decided for orders. Like other decisions, they identify series by label."""

from dataclasses import dataclass

from core.ingestion.config import InventoryField
from core.ingestion.inventory.records import InventoryTable
from core.pipeline.scopes import Scope


@dataclass(frozen=True)
class ItemSetting:
    """A typed value, in the units of ``InventoryTable``.

    It overrides the files, unless ``scope`` is empty: then it is the default for items to which they give no value.
    """

    scope: Scope
    field: InventoryField
    number: float = 0.0
    # Only a supplier has text.
    text: str = ""


@dataclass(frozen=True)
class OrderConfig:
    # Stock and open orders here replace those of the dataset. Item parameters take precedence over its own.
    tables: tuple[InventoryTable, ...] = ()
    settings: tuple[ItemSetting, ...] = ()
    # Whether demand that is not met waits for the next delivery, instead of being lost.
    has_backorders: bool = False
    # The quantities that were typed, and those that were placed, which also have a due date.
    decisions: InventoryTable | None = None
