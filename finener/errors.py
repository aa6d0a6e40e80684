"""The faults that a user can mend. Each message says where, what, and how to mend it."""

from collections.abc import Iterable
from difflib import get_close_matches


class FinenerError(Exception):
    """The root of every error that finener raises on purpose."""


class InputError(FinenerError):
    """A corpus or text cannot be read as it is."""


class ConfigError(FinenerError):
    """A setting is unknown or has a wrong value."""


class ModelError(FinenerError):
    """A model file is damaged, or is not one that this version can open."""


class WorkerError(FinenerError):
    """A worker stopped or cannot be reached."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them if none is near."""
    choices = list(choices)
    nearest = get_close_matches(wrong, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Use one of: {', '.join(choices)}."
