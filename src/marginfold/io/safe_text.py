"""Keep users' names and labels as text, in a terminal or a spreadsheet."""

import unicodedata
from typing import Any

# Controls move the cursor or start escape sequences; these formats reorder the line.
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]\s*\S)"
_NUMBER = r"^\s*[-+](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\s*$"


def safe(value: object) -> str:
    """Return one line of text, with anything that a terminal would obey spelled out."""
    return "".join(ascii(c)[1:-1] if _is_unsafe(c) else c for c in str(value))


def without_formulas(text: Any) -> Any:
    """Put an apostrophe before Arrow strings that a spreadsheet would run. Numbers stay so."""
    import pyarrow.compute as pc  # `safe` must load quickly, for usage errors.

    runs = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _NUMBER)))
    return pc.if_else(runs, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _is_unsafe(character: str) -> bool:
    return (
        unicodedata.category(character) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in _REORDERING
    )
