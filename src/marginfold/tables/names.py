"""What a column's name suggests. It counts where the values leave the matter open."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|#")
_IDS = {"id", "ids", "uid", "uuid", "guid", "identifier", "rowid", "userid"}
_CODES = {"#", "no", "nr", "idx", "key", "code", "serial", "unnamed"}
# These also end the names of counts and measurements, such as a Reynolds number.
_NUMBERS = {"num", "number", "index"}
_THINGS = {"row", "case", "sample", "record", "entry", "item", "part", "serial", "specimen", "unit"}
_THINGS |= {"patient", "subject", "participant", "person", "customer", "client", "user", "account"}
_THINGS |= {"ticket", "order", "invoice", "batch", "lot", "run", "session", "device", "animal"}
_TIMES = {"t", "time", "timestamp", "date", "datetime", "elapsed", "seconds", "epoch"}
_NAMES = {"name", "names", "surname", "address", "street", "author", "email", "url", "path"}
_TEXTS = {"text", "message", "comment", "comments", "note", "notes", "remark", "remarks", "review"}
_TEXTS |= {"description", "summary", "title", "headline", "feedback", "body", "content", "query"}


def is_named_id(name: str) -> bool:
    """Whether the name says ID, as patient_id does."""
    words = _words(name)
    return words[-1] in _IDS or words[0] in _IDS


def names_a_thing(name: str) -> bool:
    """Whether it names something that people number, as "patient" and "part no" do."""
    words = _words(name)
    if words[-1] in _CODES | _NUMBERS:
        return not _THINGS.isdisjoint(words)
    return len(words) == 1 and words[0] in _THINGS


def names_a_code(name: str) -> bool:
    """Whether it ends as "loan no" does, or is just "number" or "index"."""
    words = _words(name)
    return words[-1] in _CODES or (len(words) == 1 and words[0] in _NUMBERS)


def names_a_number(name: str) -> bool:
    """Whether it ends as "policy number" and "Reynolds number" both do."""
    return _words(name)[-1] in _CODES | _NUMBERS


def names_a_time(name: str) -> bool:
    """Whether it holds a word for time."""
    return not _TIMES.isdisjoint(_words(name))


def names_a_name(name: str) -> bool:
    """Whether it ends as "full name" and "home address" do."""
    return _words(name)[-1] in _NAMES


def names_a_text(name: str) -> bool:
    """Whether it holds a word for free text."""
    return not _TEXTS.isdisjoint(_words(name))


def shares_a_word(name: str, target: str) -> bool:
    """Whether a column is named after the class, as "species code" is after "species"."""
    return bool(set(_words(name)) & {*_words(target), "class", "label", "target"} - {"column", ""})


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)] or [""]
