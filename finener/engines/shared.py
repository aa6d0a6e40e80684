"""Memory that several processes map, and that goes away with the last of them."""

import mmap
import os
import weakref
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from finener.arrays import Array


class SharedFloats:
    """A float32 array. A copy unpickled in another process, while this one lives, shares it."""

    array: Array

    def __init__(self, length: int) -> None:
        size = 4 * max(length, 1)
        if hasattr(os, "memfd_create"):
            # Unlike a named segment, it cannot be left behind, and /dev/shm does not limit it.
            descriptor = os.memfd_create("finener")
            weakref.finalize(self, os.close, descriptor)
            os.ftruncate(descriptor, size)
            self.__setstate__((f"/proc/{os.getpid()}/fd/{descriptor}", length))
        else:
            segment = SharedMemory(create=True, size=size)
            weakref.finalize(self, segment.unlink)
            self.__setstate__((segment.name, length))

    def __getstate__(self) -> tuple[str, int]:
        return self._name, len(self.array)

    def __setstate__(self, state: tuple[str, int]) -> None:
        self._name, length = state
        buffer: Any
        if self._name.startswith("/proc/"):
            with open(self._name, "r+b") as file:  # noqa: PTH123
                buffer = mmap.mmap(file.fileno(), 0)
        else:
            self._segment = SharedMemory(self._name)
            buffer = self._segment.buf
        self.array = np.ndarray(length, np.float32, buffer)
