"""The options with which `eval` and `cv` say more about errors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

Examples = Annotated[
    int, Option(min=0, metavar="N", help="Show this many examples of each kind of error.")
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Write scores, charts and errors as one page.")
]


def names(paths: Sequence[Path]) -> str:
    """For a report's title."""
    shown = ["standard input" if str(path) == "-" else path.name for path in paths[:3]]
    return ", ".join(shown) + (f" and {len(paths) - 3} more" if paths[3:] else "")
