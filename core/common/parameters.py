"""Hyperparameters, declared once as annotated dataclass fields.

The settings form, validation, the command line and tuning are all derived from the declaration.
"""

import re
from dataclasses import Field, dataclass, fields
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from core.common.formatting import format_localized
from core.common.notices import InputError, quote_text

AUTO_KEYWORD = "auto"
NONE_KEYWORD = "none"
_BOOLEANS_BY_TEXT = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


@dataclass(frozen=True)
class Param:
    """The metadata of a hyperparameter, declared as ``Annotated[type, Param(...)]``.

    The type is bool, int, float, str, a Literal of strings, or a tuple of one of these. If it includes
    ``| None``, None selects the value automatically. ``search_space`` is the range or the options that tuning tries.
    """

    label: str
    help: str
    minimum: float = 0
    maximum: float = 0
    search_space: tuple[Any, ...] = ()
    section: str = "Model"


@dataclass(frozen=True)
class Parameter:
    """A hyperparameter field with its annotation resolved. For a tuple, ``value_type`` is the element type."""

    name: str
    value_type: type
    choices: tuple[str, ...]
    is_sequence: bool
    is_optional: bool
    default: Any
    metadata: Param

    @property
    def constraint_description(self) -> str:
        """The valid values as a phrase, such as "a whole number from 1 to 10, or auto"."""
        description = self._describe_value_type()
        if self.is_sequence:
            description += f", with commas between, or {NONE_KEYWORD}"
        if self.is_optional:
            description += f", or {AUTO_KEYWORD}"
        return description

    def validate_value(self, value: Any) -> None:
        """Raise ``InputError`` if ``value`` has the wrong type or is out of range."""
        if value is None and self.is_optional:
            return
        if self.is_sequence:
            is_valid = isinstance(value, tuple) and all(map(self._is_valid_scalar, value))
        else:
            is_valid = self._is_valid_scalar(value)
        if not is_valid:
            raise self._build_error(self.format_value(value))

    def parse_value(self, text: str) -> Any:
        """Convert ``text`` to a valid value, or raise ``InputError``."""
        normalized_text = text.strip().lower()
        if self.is_optional and normalized_text in (AUTO_KEYWORD, ""):
            return None
        parser = self._parse_sequence if self.is_sequence else self._parse_scalar
        try:
            value = parser(normalized_text)
        except ValueError, KeyError:
            raise self._build_error(text) from None
        self.validate_value(value)
        return value

    def format_value(self, value: Any) -> str:
        """Format ``value`` in the syntax that ``parse_value`` accepts."""
        if isinstance(value, tuple):
            return ", ".join(map(self.format_value, value)) or NONE_KEYWORD
        if value is None:
            return AUTO_KEYWORD
        if isinstance(value, float):
            return f"{value:.4g}"
        return str(value).lower()

    def _describe_value_type(self) -> str:
        if self.choices:
            quantifier = "any" if self.is_sequence else "one"
            return f"{quantifier} of {', '.join(self.choices)}"
        if self.value_type is bool:
            return "true or false"
        if self.value_type is str:
            return "names"
        noun = "whole number" if self.value_type is int else "number"
        noun_phrase = f"{noun}s" if self.is_sequence else f"a {noun}"
        minimum = format_localized(self.metadata.minimum)
        maximum = format_localized(self.metadata.maximum)
        return f"{noun_phrase} from {minimum} to {maximum}"

    def _parse_sequence(self, text: str) -> tuple[Any, ...]:
        if text == NONE_KEYWORD:
            return ()
        return tuple(map(self._parse_scalar, re.findall(r"[^\s,;]+", text)))

    def _parse_scalar(self, text: str) -> Any:
        return _BOOLEANS_BY_TEXT[text] if self.value_type is bool else self.value_type(text)

    def _is_valid_scalar(self, value: Any) -> bool:
        if self.value_type in (bool, str):
            return isinstance(value, self.value_type) and (not self.choices or value in self.choices)
        has_valid_type = isinstance(value, int) or (isinstance(value, float) and self.value_type is float)
        return has_valid_type and self.metadata.minimum <= value <= self.metadata.maximum

    def _build_error(self, invalid_text: str) -> InputError:
        return InputError(
            f"{self.name} must be {self.constraint_description}, not {quote_text(invalid_text)}."
        )


@cache
def get_parameters(model_class: type) -> tuple[Parameter, ...]:
    """Return a ``Parameter`` for each ``Annotated`` field of the dataclass ``model_class``."""
    annotations = get_type_hints(model_class, include_extras=True)
    return tuple(
        _build_parameter(field, annotations[field.name])
        for field in fields(model_class)
        if get_origin(annotations[field.name]) is Annotated
    )


def _build_parameter(field: Field[Any], annotation: Any) -> Parameter:
    value_type, metadata = get_args(annotation)
    is_optional = NoneType in get_args(value_type)
    if is_optional:
        value_type = get_args(value_type)[0]
    is_sequence = get_origin(value_type) is tuple
    if is_sequence:
        value_type = get_args(value_type)[0]
    choices = get_args(value_type) if get_origin(value_type) is Literal else ()
    return Parameter(
        name=field.name,
        value_type=str if choices else value_type,
        choices=choices,
        is_sequence=is_sequence,
        is_optional=is_optional,
        default=field.default,
        metadata=metadata,
    )


def format_changed_settings(model: Any) -> str:
    """Return the settings of ``model`` that differ from their defaults, as "name=value; name=value"."""
    model_class: type = type(model)
    assignments = []
    for parameter in get_parameters(model_class):
        value = getattr(model, parameter.name)
        if value != parameter.default:
            assignments.append(f"{parameter.name}={parameter.format_value(value)}")
    return "; ".join(assignments)
