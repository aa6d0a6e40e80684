"""What went wrong: each disagreement between gold and predicted entities, and its kind."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from finener.evaluate.passages import Mark, Passage

KINDS = WRONG_TYPE, WRONG_BOUNDARY, MISSED, SPURIOUS = (
    "wrong_type",
    "wrong_boundary",
    "missed",
    "spurious",
)


class Confusion(NamedTuple):
    """One way to be wrong. A wrong boundary has no partner: it counts once on each side."""

    kind: str
    gold: str | None
    predicted: str | None


@dataclass(slots=True)
class Mistake:
    """Wrong entities that overlap each other, or one that overlaps no other."""

    passage: Passage
    gold: list[Mark]
    predicted: list[Mark]
    start: int
    end: int

    @property
    def kind(self) -> str:
        if not self.gold or not self.predicted:
            return MISSED if self.gold else SPURIOUS
        aligned = all(mark[:2] == (self.start, self.end) for mark in self.gold + self.predicted)
        return WRONG_TYPE if aligned else WRONG_BOUNDARY

    @property
    def confidence(self) -> float | None:
        """Of the surest prediction. The model gives the gold labels at most the remainder."""
        known = [mark.confidence for mark in self.predicted if mark.confidence is not None]
        return max(known, default=None)

    @property
    def source(self) -> str:
        return self.passage.source(self.start)

    def confusions(self) -> list[Confusion]:
        gold, predicted = ([mark.label for mark in side] for side in (self.gold, self.predicted))
        if (kind := self.kind) == WRONG_TYPE:
            return [Confusion(kind, *pair) for pair in zip_longest(gold, predicted)]
        of_gold = [Confusion(kind, label, None) for label in gold]
        return of_gold + [Confusion(kind, None, label) for label in predicted]

    def context(self, width: int) -> tuple[str, str]:
        """Up to `width` characters before and after it, in whole words where there are spaces."""
        text, low, high = self.passage.text, max(self.start - width, 0), self.end + width
        before, after = text[low : self.start], text[self.end : high]
        if low:
            before = "… " + re.sub(r"^\S*\s+", "", before)
        if high < len(text):
            after = re.sub(r"\s+\S*$", "", after) + " …"
        return before, after

    def as_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "source": self.source,
            "text": self.passage.text,
            "gold": [mark._asdict() for mark in self.gold],
            "predicted": [mark._asdict() for mark in self.predicted],
        }


def find_mistakes(passage: Passage) -> Iterator[Mistake]:
    """In the order of the text. Each entity that is not exactly right is in exactly one."""
    correct = passage.correct()
    wrong = [(mark, True) for mark in passage.gold if mark.span not in correct]
    wrong += [(mark, False) for mark in passage.predicted if mark.span not in correct]
    current = None
    for mark, is_gold in sorted(wrong, key=lambda pair: pair[0].span):
        if current and mark.start >= current.end:
            yield current
            current = None
        current = current or Mistake(passage, [], [], mark.start, mark.end)
        (current.gold if is_gold else current.predicted).append(mark)
        current.end = max(current.end, mark.end)
    if current:
        yield current


def distinct(mistakes: Iterable[Mistake]) -> list[tuple[Mistake, int]]:
    """Each mistake once, with how often it was made: the commonest first, then the surest."""
    first: dict[Any, Mistake] = {}
    times: Counter[Any] = Counter()
    for mistake in sorted(mistakes, key=lambda mistake: -(mistake.confidence or 0)):
        sides = mistake.gold, mistake.predicted
        key = tuple(tuple((mark.text, mark.label) for mark in side) for side in sides)
        first.setdefault(key, mistake)
        times[key] += 1
    return [(first[key], count) for key, count in times.most_common()]
