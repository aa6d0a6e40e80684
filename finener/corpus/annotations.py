"""The entities of a JSON record, as finener, doccano, Prodigy and Label Studio write them."""

import re
from collections.abc import Iterator
from typing import Any

from finener.corpus.documents import Entity
from finener.corpus.json_objects import Fields
from finener.corpus.schemes import type_name

ENTITY_FIELDS = ("entities", "spans", "ents", "label", "labels", "annotations")


def is_refused(fields: Fields) -> bool:
    """Whether Prodigy or Label Studio says that the record was rejected or skipped."""
    annotations = fields.get("annotations")
    cancelled = isinstance(annotations, list) and annotations and not _finished(annotations)
    return fields.get("answer") in ("reject", "ignore") or bool(cancelled)


def marks_of(fields: Fields, name: str | None = None) -> list[Any] | None:
    """The record's list of marked spans. None if nobody has annotated it."""
    if name not in (None, "annotations") or not isinstance(fields.get("annotations"), list):
        names = [name] if name else ENTITY_FIELDS
        lists = [fields[name] for name in names if isinstance(fields.get(name), list)]
        filled = [marks for marks in lists if marks and isinstance(marks[0], dict | list)]
        return next(iter(filled + lists), None)
    annotations = _finished(fields["annotations"])
    if not (annotations and isinstance(annotations[0], dict) and "result" in annotations[0]):
        return annotations or marks_of(fields | {"annotations": None})
    # Label Studio: the annotation marked as ground truth, or else the last.
    chosen = max(reversed(annotations), key=lambda one: bool(_get(one, "ground_truth")))
    results = _get(chosen, "result")
    values = (_get(result, "value") for result in (results if isinstance(results, list) else []))
    return [value for value in values if _get(value, "labels") is not None]


def read_entities(marks: list[Any], text: str, *, labelled: bool = True) -> list[Entity]:
    """An entity for each type of each mark; unless `labelled`, a missing type is ``""``.

    A ValueError says what is wrong.
    """
    return [entity for mark in marks for entity in _entities(mark, text, labelled)]


def _entities(mark: Any, text: str, labelled: bool) -> Iterator[Entity]:
    if isinstance(mark, list):
        mark = dict(zip(("start", "end", "label"), mark, strict=False))
    start, end = (_whole(_get(mark, name, f"{name}_offset")) for name in ("start", "end"))
    if start is None or end is None:
        raise ValueError(
            'an entity has no whole-number offsets. Write {"start": 0, "end": 4, "label": "city"}.'
        )
    mend = "Count characters from 0, not bytes or UTF-16 units, and end after the last one."
    if not 0 <= start < end <= len(text):
        fault = "is empty" if end <= start else f"lies outside the text of {len(text)} characters"
        raise ValueError(f"the entity at {start}-{end} {fault}. {mend}")
    held, said = text[start:end], mark.get("text")
    if held.isspace():
        raise ValueError(f"the entity at {start}-{end} holds only white space. Remove it.")
    if isinstance(said, str) and said != held and _squeezed(said) != _squeezed(held):
        raise ValueError(f"offsets {start}-{end} hold {held[:60]!r}, not {said[:60]!r}. {mend}")
    labels = _get(mark, "labels", "label", "type")
    labels = labels if isinstance(labels, list) else [labels]
    if not labelled and not any(labels):
        yield Entity(start, end, held, "")
        return
    for label in labels or [None]:
        if not isinstance(label, str) or not label.strip() or not label.isprintable():
            raise ValueError(
                f"the entity at {start}-{end} has no type's name. "
                'Write one line of text, such as "label": "city".'
            )
        yield Entity(start, end, held, type_name(label.strip()))


def _whole(offset: Any) -> int | None:
    """Data frames and spreadsheets also write 4 as 4.0 or "4"."""
    found = re.fullmatch(r"(-?[0-9]{1,15})(\.0)?", str(offset))
    return int(found[1]) if found else None


def _finished(annotations: list[Any]) -> list[Any]:
    return [annotation for annotation in annotations if not _get(annotation, "was_cancelled")]


def _get(item: Any, *names: str) -> Any:
    """The first of these fields that an object has."""
    fields = item if isinstance(item, dict) else {}
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _squeezed(text: str) -> list[str]:
    return text.replace("\\n", " ").split()  # Label Studio spells out line breaks.
