"""Users' text on a terminal stays text."""

import re

_CONTROLS = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, but for TABs and line ends."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
