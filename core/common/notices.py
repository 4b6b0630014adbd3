"""Messages for the user: notices when the engine can continue, and errors when it cannot."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from core.common.formatting import format_localized

# The maximum number of source locations that one notice lists.
MAX_LOCATIONS = 200
_MAX_QUOTE_LENGTH = 60


@dataclass(frozen=True)
class SuggestedFix:
    """An option value that the user can try. ``label`` is the text of the button that applies it."""

    label: str
    option_name: str
    option_value: object


@dataclass(frozen=True)
class Notice:
    """An assumption or exclusion that the engine made. ``message`` describes it to the user."""

    cause: str
    message: str
    occurrence_count: int = 0
    # The first affected source rows, or the first affected series and dates.
    locations: tuple[str, ...] = ()
    suggested_fixes: tuple[SuggestedFix, ...] = ()


class InputError(Exception):
    """Invalid input. The message has the form "file, row N: cause", omitting the parts that are not given."""

    def __init__(
        self,
        cause: str,
        file: str | None = None,
        row: int | None = None,
        suggested_fixes: tuple[SuggestedFix, ...] = (),
    ) -> None:
        location = file if row is None else f"{file}, row {row}"
        super().__init__(f"{location}: {cause}" if location else cause)
        self.suggested_fixes = suggested_fixes


class EmptyTableError(InputError):
    """A table has only its header, which is a valid state for a list such as the open orders."""


@dataclass(frozen=True)
class Answer:
    """One reading of ambiguous files: the fix that selects it, its command-line option, and its consequences."""

    fix: SuggestedFix
    flag: str
    # None if the values cannot be added.
    total: float | None
    samples: tuple[str, ...] = ()

    @property
    def total_text(self) -> str:
        if self.total is None:
            return "No common total"
        return f"Total {format_localized(self.total, 'z,.0f' if round(self.total, 2) % 1 == 0 else 'z,.2f')}"


class AmbiguousInputError(InputError):
    """The files have several readings. The message lists each of ``answers`` with its command-line option."""

    def __init__(self, question: str, file: str, suggested_answers: Sequence[Answer]) -> None:
        self.question = f"{file}: {question}"
        self.suggested_answers = tuple(suggested_answers)
        options = "".join(
            f"\n  {suggested_answer.flag}  ({suggested_answer.fix.label}. {suggested_answer.total_text})"
            for suggested_answer in suggested_answers
        )
        super().__init__(
            question + options,
            file,
            suggested_fixes=tuple(suggested_answer.fix for suggested_answer in suggested_answers),
        )


def format_flag(name: str, value: str) -> str:
    """Return a command-line option, with ``value`` in double quotes unless every shell takes it as it is."""
    return f"--{name} {value}" if re.fullmatch(r"[\w=,.-]+", value) else f'--{name} "{value}"'


def format_count(quantity: int, noun: str, plural: str | None = None) -> str:
    """Return text such as "1 row" or "2 rows". ``plural`` defaults to ``noun`` + "s"."""
    plural_noun = plural or f"{noun}s"
    return f"{format_localized(quantity)} {noun if quantity == 1 else plural_noun}"


def format_list(items: Iterable[object], max_items: int = 5) -> str:
    """Join the first ``max_items`` of ``items`` with commas, and append an ellipsis if there are more."""
    texts = [str(item) for item in islice(items, max_items + 1)]
    ellipsis = ", …" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + ellipsis


def quote_text(text: str) -> str:
    """Return ``text`` in quotation marks, truncated to ``_MAX_QUOTE_LENGTH`` characters."""
    if len(text) > _MAX_QUOTE_LENGTH:
        text = text[: _MAX_QUOTE_LENGTH - 1] + "…"
    return f"“{text}”"
