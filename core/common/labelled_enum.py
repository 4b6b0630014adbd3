"""An enum whose stable ids are separate from its display text."""

from enum import StrEnum
from typing import Self


class LabelledEnum(StrEnum):
    """A member's value is its id, as in stored files and on the command line. ``label`` is its display text."""

    label: str

    def __new__(cls, member_id: str, label: str = "") -> Self:
        member = str.__new__(cls, member_id)
        member._value_ = member_id
        member.label = label or member_id
        return member
