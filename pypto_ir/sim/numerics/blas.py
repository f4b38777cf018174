"""Keeps NumPy's BLAS on one thread.

A tile's product is too small to share out, and on a busy machine each one waits until the other threads get a turn.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import RLock

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _users = RLock(), ExitStack(), set[object]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit belongs to the process, so it lasts from the first of overlapping launches to the last."""
    user = object()
    try:
        with _lock:
            if not _users:
                _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            _users.add(user)
        yield
    finally:
        with _lock:
            _users.discard(user)
            if not _users:
                _limit.close()
