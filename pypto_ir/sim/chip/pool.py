"""The host's memory behind the cores' own."""

from __future__ import annotations

import mmap

import numpy as np
from numpy.typing import NDArray

from pypto_ir.sim.memory import POISON, SLACK_BYTES
from pypto_ir.target.layouts import round_up

FILL_BYTES = {"zero": 0, "poison": POISON}
_HOST_LINE = 64


def fresh_memories(count: int, capacity: int, fill: str) -> list[NDArray[np.uint8]]:
    """In one allocation, which gets the host's large pages and so saves thousands of page faults."""
    pitch = round_up(capacity + SLACK_BYTES, _HOST_LINE)
    byte = FILL_BYTES[fill]
    whole = (np.empty if byte else np.zeros)(count * pitch + _HOST_LINE, np.uint8)
    first = -whole.ctypes.data % _HOST_LINE
    rows = whole[first : first + count * pitch].reshape(count, pitch)
    if byte:
        rows[:, :capacity], rows[:, capacity:] = byte, 0
    return list(rows[:, :capacity])


def sparse_memory(nbytes: int) -> NDArray[np.uint8]:
    """Return memory of which little will be touched. From `malloc`, it would make that drop the pages in use too."""
    return np.frombuffer(mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY), np.uint8)
