"""State that a `with` block sets for its own thread or asyncio task."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")
_variables: list["Scoped[Any]"] = []


class Scoped(Generic[_Value]):
    """A context variable with a default that `shared_with_threads` can replace."""

    def __init__(self, name: str, default: _Value) -> None:
        self.default = default
        self._own: ContextVar[_Value | None] = ContextVar(name, default=None)
        _variables.append(self)

    def get(self) -> _Value:
        own = self._own.get()
        return self.default if own is None else own

    @contextmanager
    def set(self, value: _Value) -> Iterator[_Value]:
        # A reset token would fail: an asynchronous fixture may leave the block in a different task.
        previous = self._own.get()
        self._own.set(value)
        try:
            yield value
        finally:
            self._own.set(previous)


@contextmanager
def shared_with_threads() -> Iterator[None]:
    """Make this thread's values the defaults of all threads. A command does that with its options."""
    previous = {variable: variable.default for variable in _variables}
    for variable in previous:
        variable.default = variable.get()
    try:
        yield
    finally:
        for variable, default in previous.items():
            variable.default = default
