"""numba's cache of compiled kernels. No fault in it may stop a run or load the wrong code."""

import pickle
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache

_DAMAGED = (EOFError, pickle.UnpicklingError)


class DiskCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError, *_DAMAGED):
            # numba's own method first imports all that compiling needs: a fifth of a second.
            found = self._load_overload(sig, target_context)
            # Two first runs can give one file name to a kernel's code for different types.
            if found and found.signature.args == tuple(sig):
                return found
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # As on a full disk.
            try:
                super().save_overload(sig, data)
            except _DAMAGED:
                self.flush()
                super().save_overload(sig, data)
