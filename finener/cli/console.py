"""Notices and errors, which go to standard error."""

import functools
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import typer

from finener.errors import FinenerError
from finener.text.printable import printable


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def show_notices() -> None:
    logger = logging.getLogger("finener")
    logger.handlers, logger.propagate = [_Notices()], False
    logger.setLevel(logging.INFO)


def reports_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turn what a user can mend into one line and exit status 1."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
            sys.stdout.flush()
            return
        except BrokenPipeError:  # As after `| head`: the reader has what it wanted.
            _drop_output()
            return
        except FinenerError as error:
            say(f"error: {error}")
        except OSError as error:
            _drop_output()
            say(f"error: {error.filename or 'cannot write'}: {error.strerror or error}.")
        except MemoryError:
            say("error: out of memory. Use fewer --workers, or raise feature.minfreq.")
        raise typer.Exit(1)

    return run


def _drop_output() -> None:
    """Python would try to flush standard output again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
