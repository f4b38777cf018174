"""A function for each class of op, defined by the modules of a package that is imported only once one is needed."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from xdsl.ir import Operation

from pypto_ir.discovery import import_submodules

_Op = TypeVar("_Op", bound=Operation)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class OpRegistry(Generic[_Op]):
    def __init__(self, package: str) -> None:
        self._package, self._is_loaded = package, False
        self._functions: dict[type, Callable[..., Any]] = {}

    def register(self, *kinds: type[_Op]) -> Callable[[_Function], _Function]:
        """A decorator that gives its function to these ops, or to all the ops of these base classes."""

        def decorate(function: _Function) -> _Function:
            self._functions.update(dict.fromkeys(kinds, function))
            return function

        return decorate

    def find(self, kind: type[_Op]) -> Callable[..., Any] | None:
        """The function of this op, or else of its nearest base class."""
        if not self._is_loaded:
            import_submodules(self._package)
            self._is_loaded = True
        return next((self._functions[base] for base in kind.__mro__ if base in self._functions), None)
