"""Parses the probabilities that a user types for the quantile columns."""

import re

from core.common.notices import InputError, quote_text

MIN_PROBABILITY = 0.001
MAX_PROBABILITY = 0.999
MAX_QUANTILE_COUNT = 25


def parse_probabilities(text: str) -> tuple[float, ...]:
    """Accept a list such as "0.5, 0.9" or "50% 90%". An empty list and "none" select no quantile."""
    items = [] if text.strip().lower() == "none" else re.findall(r"[^\s,;%]+(?:\s*%)?", text)
    probabilities = sorted({_parse_probability(item) for item in items})
    if len(probabilities) > MAX_QUANTILE_COUNT:
        raise InputError(f"There are {len(probabilities)} quantiles, and the limit is {MAX_QUANTILE_COUNT}.")
    return tuple(probabilities)


def _parse_probability(text: str) -> float:
    try:
        probability = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 9)
    except ValueError:
        probability = 0
    if not MIN_PROBABILITY <= probability <= MAX_PROBABILITY:
        raise InputError(
            f"A quantile must be a number from {MIN_PROBABILITY} to {MAX_PROBABILITY} with a decimal point, "
            f"such as 0.9, or a percentage, such as 90%. {quote_text(text)} is neither."
        )
    return probability
