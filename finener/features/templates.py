"""The template language: `suffix3`, `norm[-1] brief[0]`, `norm[1..4]`."""

import re
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from finener.errors import ConfigError, suggest

WHOLE_WORD_FIELDS = ("word", "lower", "norm", "shape", "brief")
SLICE_FIELD = re.compile(r"(prefix|suffix|ngram)([1-9]\d?)")
MAX_PARTS = 4
MAX_OFFSET = 20
MAX_SLOTS = 1000
NGRAM_PLACES = 14  # An n-gram starts at one of this many characters after the first.

_PART = re.compile(r"([^\W\d][\w-]*)(?:\[([+-]?\d{1,9})(?:\.\.([+-]?\d{1,9}))?\])?")


class Field(NamedTuple):
    """Something known of a token, such as its shape."""

    name: str
    place: int = 0  # Which of a word's n-grams.


class Slot(NamedTuple):
    """One attribute of each token. The slots of one template share their weights."""

    template: int  # Counted from 1.
    parts: tuple[tuple[Field, int], ...]  # Each with its offset from the token.


def is_word_field(name: str) -> bool:
    return name in WHOLE_WORD_FIELDS or bool(SLICE_FIELD.fullmatch(name))


def parse_templates(templates: Sequence[str], other_fields: Collection[str]) -> list[Slot]:
    """The templates' slots. `other_fields` are the names that the settings define."""
    if not templates:
        raise ConfigError("features is empty. List some templates, such as `word`.")
    for name in other_fields:
        if name == "bias" or is_word_field(name):
            raise ConfigError(f"{name!r} is a built-in field. Give yours another name.")
    slots: list[Slot] = []
    for number, template in enumerate(templates, start=1):
        parts = [] if template == "bias" else re.sub(r"\s+(?=[^\[]*\])", "", template).split()
        if template != "bias" and not 1 <= len(parts) <= MAX_PARTS:
            raise ConfigError(f"template {template!r} must join 1 to {MAX_PARTS} fields.")
        for chosen in product(*(_choices(part, template, other_fields) for part in parts)):
            slots.append(Slot(number, chosen))
            if len(slots) > MAX_SLOTS:
                raise ConfigError(f"the templates give a token over {MAX_SLOTS} attributes.")
    return slots


def _choices(part: str, template: str, other_fields: Collection[str]) -> list[tuple[Field, int]]:
    found = _PART.fullmatch(part)
    if not found:
        raise ConfigError(
            f"template {template!r}: cannot read {part!r}. Write norm, norm[-1] or norm[1..4]."
        )
    name, first, last = found[1], int(found[2] or 0), int(found[3] or found[2] or 0)
    if not is_word_field(name) and name not in other_fields:
        known = [*WHOLE_WORD_FIELDS, "prefix3", "suffix3", "ngram4", *other_fields]
        raise ConfigError(
            f"template {template!r}: unknown field {name!r}. {suggest(name, known)} "
            "An input column needs a name under `columns`."
        )
    if not -MAX_OFFSET <= first <= last <= MAX_OFFSET:
        raise ConfigError(f"template {template!r}: offsets must rise, within ±{MAX_OFFSET}.")
    is_ngram = name.startswith("ngram") and is_word_field(name)
    places = range(1, NGRAM_PLACES + 1) if is_ngram else [0]
    return [(Field(name, place), offset) for offset in range(first, last + 1) for place in places]
