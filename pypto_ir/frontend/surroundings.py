"""Tracks the names around a kernel's definition, so that the kernel and its helpers see one value for each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import FrameType, FunctionType
from typing import Any
from weakref import WeakSet

from pypto_ir.diagnostics import SourceLocation, warn
from pypto_ir.frontend.source_text import closure_of

_PLAIN = (int, float, bool, str, bytes)
_MISSING = object()
_defined_by: dict[tuple[str, str], WeakSet[Surroundings]] = {}
"""The surroundings of earlier kernels, by the file and the name of the code that defines them."""


def is_same(first: object, second: object) -> bool:
    """Tell whether a kernel would compile alike for both. Unlike `==`, this tells 1 from 1.0, and 0.0 from -0.0."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    return repr(first) == repr(second) if isinstance(first, float) else type(first) in _PLAIN and first == second


class Surroundings(Mapping[str, Any]):
    """Maps the names of the enclosing function and module to their present values.

    There is one exception, for code that defines several kernels, as a loop does. What it rebinds between two
    definitions is meant for the later kernel, so the earlier one keeps its value, as it does on the device.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, function: FunctionType, frame: FrameType | None) -> None:
        self._function = function
        self.at_definition = (dict(frame.f_locals) if frame else {}) | closure_of(function)
        is_module = frame is not None and frame.f_locals is function.__globals__
        self._locals = {} if is_module else self.at_definition
        """The defining function's locals at the definition. Later changes show only through the closure."""
        self._kept: dict[str, Any] = {}
        self._followed: set[str] = set()
        """The rebound names whose new value a translation has used."""
        self.rebound: set[str] = set()
        """The rebound names that the current translation has read."""
        if frame is not None:
            siblings = _defined_by.setdefault((frame.f_code.co_filename, frame.f_code.co_qualname), WeakSet())
            for earlier in siblings:
                earlier._keep_rebound_names()
            siblings.add(self)

    def _keep_rebound_names(self) -> None:
        present = closure_of(self._function) if self._locals else self._function.__globals__
        for name, value in self.at_definition.items():
            if present.get(name, value) is not value and name not in self._followed:
                self._kept[name] = value

    def _scopes(self) -> tuple[Mapping[str, Any], ...]:
        return closure_of(self._function), self._locals, self._function.__globals__

    def __getitem__(self, name: str) -> Any:
        for scope in self._scopes():
            if name in scope:
                return scope[name]
        return self.at_definition[name]  # deleted since

    def __iter__(self) -> Iterator[str]:
        return iter({name for scope in (*self._scopes(), self.at_definition) for name in scope})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def resolve(self, name: str, found: Any) -> Any:
        """Give the value to use for a name under which the kernel or one of its helpers has found `found`."""
        original = self.at_definition.get(name, found)
        if is_same(original, found) or self.get(name, _MISSING) is not found:
            return found
        if name in self._kept:
            return self._kept[name]
        self._followed.add(name)
        self.rebound.add(name)
        return found

    def warn_of_rebound_names(self) -> None:
        """Warn once for each rebound name that the last translation read."""
        code = self._function.__code__
        for name in sorted(self.rebound):
            cause = f"`{name}` was rebound after this kernel was defined, and the device's compiler keeps the old value"
            fix = "the new one is used here, so pass it as an argument or define the kernel again"
            warn("invalid", f"{cause}; {fix}", SourceLocation(code.co_filename, code.co_firstlineno))
        self.rebound.clear()
