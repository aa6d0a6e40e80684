"""What a user can say about how to read files. None means: judge by the file."""

from typing import NamedTuple


class Reading(NamedTuple):
    format: str | None = None
    encoding: str = "utf-8"
    token_column: int | str | None = None  # A number from 1, or a name.
    tag_column: int | str | None = None  # Also a field of JSON lines or of CoNLL-U's MISC.
    tag_style: str | None = None
    text_field: str = "text"
    lang: str = "xx"  # For cutting raw text into tokens.


AS_FOUND = Reading()
