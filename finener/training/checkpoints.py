"""The checkpoint folder: what the run is, in run.json, and a file for each stage of it."""

import json
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from finener import __version__
from finener.arrays import Array
from finener.config import Config
from finener.errors import FinenerError
from finener.files import PathLike, describe, write_atomically

SAVING_SHARE = 0.1  # Of the time, at most.
MEND = "Repeat the command that made it, or choose another --checkpoint folder."


def claim_folder(folder: PathLike, config: Config, data: dict[str, str], shards: int) -> int:
    """Make the folder this run's, or check that it is. `data` holds named digests.

    Return the number of shards that the run began with, since that numbers the weights.
    """
    path, stages = Path(folder, "run.json"), Path(folder, "stages")
    run = {"finener version": __version__} | data | config.as_dict()
    try:
        stages.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FinenerError(
            f"{folder}: cannot keep checkpoints there: {describe(error)}. Name a folder."
        ) from None
    if not path.exists():
        with write_atomically(path) as file:
            json.dump({"run": run, "shards": shards}, file, indent=2)
    with _reading(path):
        saved = json.loads(path.read_bytes())
        for name, value in json.loads(json.dumps(run)).items():
            if saved["run"][name] != value:
                what = f"value of {name}" if name in config.as_dict() else name
                raise FinenerError(f"{folder}: this checkpoint has another {what}. {MEND}")
        shards = max(int(saved["shards"]), 1)
    for draft in stages.glob(".finener-*.tmp"):  # A killed run was writing it.
        draft.unlink()
    return shards


class StageFile:
    """Named arrays, replaced whole. `identity` is a digest of the problem that they belong to."""

    def __init__(self, folder: PathLike, stage: str, identity: str) -> None:
        self.path, self._identity = Path(folder, "stages", f"{stage}.npz"), identity
        self._next_save = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, arrays: Mapping[str, Any]) -> None:
        began = time.monotonic()
        with write_atomically(self.path, "wb") as file:
            np.savez(file, identity=self._identity, **arrays)
        self._next_save = began + (time.monotonic() - began) / SAVING_SHARE

    def load(self) -> dict[str, Array]:
        """Nothing, if the stage has not begun. The archive's checksums are verified."""
        if not self.path.exists():
            return {}
        with _reading(self.path), np.load(self.path, allow_pickle=False) as archive:
            if archive["identity"] != self._identity:
                raise FinenerError(f"{self.path}: this checkpoint is from other data. {MEND}")
            return dict(archive)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, OSError, EOFError, KeyError, TypeError, ValueError):
        raise FinenerError(
            f"{path}: not a finener checkpoint, or a damaged one. "
            "Delete it, or choose another --checkpoint folder."
        ) from None
