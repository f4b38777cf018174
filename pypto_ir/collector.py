"""A pause for Python's cycle collector, around work that builds many objects and leaves few cycles behind."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """The collector keeps rescanning whatever grows, such as IR or access histories, and can double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
