"""Tag schemes: from tags to spans and back."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from finener.corpus.documents import Span

OUTSIDE = "O"
PREFIXED_TAG = re.compile(r"[Oo]|([BIESLUMbieslum])-(\S(?:.*\S)?)")
_SYNONYMS = {"L": "E", "U": "S", "M": "I"}  # From BILOU and BMES.


class BadTag(ValueError):
    def __init__(self, position: int) -> None:
        self.position = position


@lru_cache(maxsize=1 << 14)
def split_tag(tag: str) -> tuple[str, str] | None:
    """The prefix, as one of B, I, O, E and S, and the type. None if this is no tag."""
    found = PREFIXED_TAG.fullmatch(tag)
    if not found:
        return None
    prefix = (found[1] or OUTSIDE).upper()
    return _SYNONYMS.get(prefix, prefix), found[2] or ""


def spans_from_tags(tags: Sequence[str]) -> list[Span]:
    """Read BIO, IOB1, BIOES or BILOU. As in conlleval, a stray I- or E- begins an entity."""
    spans: list[Span] = []
    is_open = False
    for position in [position for position, tag in enumerate(tags) if tag != OUTSIDE]:
        parts = split_tag(tags[position])
        if not parts:
            raise BadTag(position)
        prefix, label = parts
        if prefix == OUTSIDE:
            continue
        if prefix in "IE" and is_open and spans[-1][1:] == (position, label):
            spans[-1] = Span(spans[-1].start, position + 1, label)
        else:
            spans.append(Span(position, position + 1, label))
        is_open = prefix in "BI"
    return spans


def tags_from_spans(spans: Iterable[Span], length: int, scheme: str = "bio") -> list[str]:
    """Write spans that do not overlap as `bio` or `bioes` tags."""
    tags = [OUTSIDE] * length
    for start, end, label in spans:
        tags[start:end] = [f"I-{label}"] * (end - start)
        tags[start] = f"B-{label}"
        if scheme == "bioes":
            tags[end - 1] = f"E-{label}" if end - start > 1 else f"S-{label}"
    return tags
