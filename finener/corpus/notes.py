"""What was mended or left out while reading, counted so that each kind is one warning."""

import logging
from collections import defaultdict

SHOWN_LINES = 5


class Notes:
    def __init__(self, path: str) -> None:
        self._path = path
        self._lines = defaultdict[tuple[str, str], list[int]](list)

    def add(self, line: int, noun: str, what: str) -> None:
        """`what` follows the noun, in the singular or the plural."""
        self._lines[noun, what].append(line)

    def warn(self) -> None:
        for (noun, what), lines in self._lines.items():
            distinct = [str(line) for line in dict.fromkeys(lines)]
            shown = ", ".join(distinct[:SHOWN_LINES] + ["..."] * (len(distinct) > SHOWN_LINES))
            also = f" (lines {shown})" if len(distinct) > 1 else ""
            message = f"{self._path}:{lines[0]}: {counted(len(lines), noun)} {what}{also}."
            logging.getLogger("finener").warning(message)


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"
