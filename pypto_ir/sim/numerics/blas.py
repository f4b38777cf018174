"""Keeps NumPy's BLAS on one thread.

A tile's product is too small to share out, and on a busy machine each one waits until the other threads get a turn.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

_SPELLINGS = ("scipy_openblas_{}64_", "scipy_openblas_{}", "openblas_{}64_", "openblas_{}")


@cache
def thread_controls() -> tuple[Callable[[], int], Callable[[int], object]] | None:
    """OpenBLAS's getter and setter, found through the extension that links it. None for any other BLAS."""
    with suppress(KeyError, OSError):
        library = ctypes.CDLL(sys.modules["numpy._core._multiarray_umath"].__file__)
        for spelling in _SPELLINGS:
            with suppress(AttributeError):
                return library[spelling.format("get_num_threads")], library[spelling.format("set_num_threads")]
    return None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if (controls := thread_controls()) is None:
        yield
        return
    get_threads, set_threads = controls
    threads = get_threads()
    set_threads(1)
    try:
        yield
    finally:
        set_threads(threads)
