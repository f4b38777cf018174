"""Pauses Python's cycle collector around work that builds many objects and leaves few cycles behind."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Disable the collector in a `with` block. Its rescans of growing IR or histories can double the time."""
    if was_enabled := gc.isenabled():  # otherwise another thread may be about to resume it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
