"""Worker processes that keep objects between calls, and never outlive their parent."""

import logging
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeAlias

from finener.errors import WorkerError

# What a worker keeps. A job is a function of it, and the function's other arguments.
Store: TypeAlias = dict[Any, Any]
Job: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]


def available_cores() -> int:
    """The cores that affinity and a container's CPU quota allow."""
    from joblib import cpu_count

    return int(cpu_count())


class Workers:
    """As many workers as there are jobs. The first is this process, so one worker costs nothing."""

    def __init__(self) -> None:
        self._store: Store = {}
        self._children: list[tuple[multiprocessing.Process, Any]] = []

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        """Run job i on worker i, all at once. After an error, the workers are closed."""
        (function, arguments), *others = jobs
        try:
            for number, job in enumerate(others):
                if number == len(self._children):
                    # A forked worker inherits its first job, which spares pickling a corpus.
                    inherited = [job] if multiprocessing.get_start_method() == "fork" else []
                    self._children.append(_start(inherited))
                    if inherited:
                        continue
                process, pipe = self._children[number]
                _talk(process, pipe.send, job)
            results = [function(self._store, *arguments)]
            for process, pipe in self._children[: len(others)]:
                result, error = _talk(process, pipe.recv)
                if error:
                    raise error
                results.append(result)
        except BaseException:
            self.close()
            raise
        return results

    def close(self) -> None:
        self._store.clear()
        for process, _ in self._children:
            process.kill()
        for process, pipe in self._children:
            process.join()
            pipe.close()


def _start(inherited: list[Job]) -> tuple[multiprocessing.Process, Any]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_serve, args=(theirs, inherited), daemon=True)
    process.start()
    theirs.close()  # So that the pipe closes when the worker dies.
    return process, ours


def _talk(process: multiprocessing.Process, action: Callable[..., Any], *message: Any) -> Any:
    try:
        return action(*message)
    except (EOFError, OSError):
        process.join(1)
        raise WorkerError(
            f"worker process {process.pid} stopped with exit code {process.exitcode}. "
            "If memory ran out, use fewer --workers."
        ) from None


def _serve(pipe: Connection, inherited: list[Job]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends us.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    logging.getLogger("finener").disabled = True  # The parent speaks for all.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    store: Store = {}
    try:
        while True:
            pipe.send(attempt(store, *(inherited.pop() if inherited else pipe.recv())))
    except (EOFError, OSError):
        os._exit(1)


def attempt(
    store: Store, function: Callable[..., Any], arguments: tuple[Any, ...]
) -> tuple[Any, Exception | None]:
    try:
        return function(store, *arguments), None
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return None, error


def _exit_with_parent() -> NoReturn:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
