"""Records the Python state that a kernel is compiled from, so that a launch can tell when it has changed.

The record follows the functions' bytecode rather than the translation, because Python itself runs some helpers.
"""

import dis
import site
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache, partial
from itertools import chain
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from pypto_ir.frontend.surroundings import is_same

_MISSING = object()
_LIBRARIES = frozenset({"pypto_ir", "numpy", "torch", "ml_dtypes", *sys.stdlib_module_names}) - {"builtins"}
"""The packages whose state is not watched. A class that `exec` defines may claim to be of `builtins`."""
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
_IMPLICIT = ("__wrapped__", "__call__", "__init__", "__post_init__", "__getitem__", "__getattr__", "__iter__")
"""The attributes that code reaches without spelling them."""


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[set[str], set[str]]:
    """Give the globals that some code reads, and whatever it may use as the name of an attribute."""
    outer = {it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL"}
    attributes = {*code.co_names, *(it for it in code.co_consts if isinstance(it, str))}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            outer, attributes = outer | _names_in(inner)[0], attributes | _names_in(inner)[1]
    return outer, attributes


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _package(names: Mapping[str, Any]) -> str:
    return str(names.get("__name__")).partition(".")[0]


def _contents(cell: CellType) -> object:
    with suppress(ValueError):  # not bound yet
        return cell.cell_contents
    return _MISSING


class Dependencies:
    """Holds the globals, closure cells, attributes and elements that are reachable from a function."""

    def __init__(self, function: FunctionType) -> None:
        self._kernel_globals = function.__globals__
        self._attributes = set(_IMPLICIT)
        known = 0
        while known < len(self._attributes):  # a function that is found late may read attributes of an earlier object
            known = len(self._attributes)
            self._watched: list[tuple[Callable[[], object], object]] = []
            self._seen: dict[object, object] = {}
            self._pending: list[object] = [function]
            while self._pending:
                if id(value := self._pending.pop()) not in self._seen:
                    self._seen[id(value)] = value
                    self._visit(value)
        self._seen.clear()

    def have_changed(self) -> bool:
        return any((now := read()) is not then and not is_same(now, then) for read, then in self._watched)

    def _watch(self, read: Callable[[], object]) -> None:
        self._watched.append((read, value := read()))
        self._pending.append(value)

    def _watch_entry(self, owner: object, namespace: Mapping[str, Any], name: str) -> None:
        if (id(owner), name) not in self._seen:
            self._seen[id(owner), name] = owner
            self._watch(partial(namespace.get, name, _MISSING))

    def _visit(self, value: Any) -> None:
        if value is _MISSING or isinstance(value, int | float | str | bytes | Enum | None):
            return
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, np.ndarray):
            self._watch(lambda: (value.shape, value.tobytes()))
        elif type(value).__module__.startswith(("torch", "pypto_ir.compat")) and hasattr(value, "is_inference"):
            self._watch(lambda: 0 if value.is_inference() else value._version)  # torch counts in-place changes
        elif isinstance(value, Mapping):
            self._watch(lambda: tuple(chain.from_iterable(value.items())))
        elif isinstance(value, list | set):
            self._watch(partial(tuple, value))
        elif isinstance(value, tuple | frozenset):
            self._pending += value
        elif isinstance(value, partial):
            self._pending += value.func, value.args, value.keywords
        elif isinstance(value, MethodType):
            self._pending += value.__func__, value.__self__
        elif isinstance(value, staticmethod | classmethod | property):
            self._pending.append(value.fget if isinstance(value, property) else value.__func__)
        else:
            self._visit_object(value)

    def _visit_function(self, function: FunctionType) -> None:
        self._pending.append(vars(function).get("__wrapped__"))
        if function.__globals__ is not self._kernel_globals and self._is_foreign(function):
            return
        outer, attributes = _names_in(function.__code__)
        self._attributes |= attributes
        for name in outer:
            self._watch_entry(function.__globals__, function.__globals__, name)
            if name not in function.__globals__:  # an inlined function also sees the kernel's names
                self._watch_entry(self._kernel_globals, self._kernel_globals, name)
        for cell in function.__closure__ or ():
            self._watch(partial(_contents, cell))
        self._pending += function.__defaults__, function.__kwdefaults__

    def _is_foreign(self, function: FunctionType) -> bool:
        """Tell whether a function is of an installed library that has nothing to do with kernels.

        Following those would walk whole packages, for seconds, from one call such as a rewritten `assert` makes.
        """
        names = function.__globals__
        if _is_library(names.get("__name__")):
            return True
        is_installed = function.__code__.co_filename.startswith(_INSTALLED)
        if not is_installed or _package(names) == _package(self._kernel_globals):
            return False
        return not any(isinstance(it, ModuleType) and it.__name__.startswith("pypto") for it in names.values())

    def _visit_object(self, value: Any) -> None:
        if isinstance(value, type):
            if _is_library(value.__module__):
                return
            self._pending += value.__bases__
        elif isinstance(value, ModuleType):
            if _is_library(value.__name__) and value.__name__ != "os":  # for `os.environ`
                return
        else:
            self._pending.append(type(value))
            for name in self._attributes.intersection(dir(type(value))):
                is_slot = isinstance(getattr(type(value), name, None), MemberDescriptorType)
                if is_slot and not _is_library(type(value).__module__):
                    self._watch(partial(getattr, value, name, _MISSING))
        with suppress(TypeError):  # it has no attributes of its own
            namespace = vars(value)
            # An object or a class may come to hide an attribute that it now inherits.
            inherited = () if isinstance(value, ModuleType) else dir(value if isinstance(value, type) else type(value))
            names = self._attributes.intersection([*namespace, *inherited])
            for name in namespace if is_dataclass(value) and not isinstance(value, type) else names:
                self._watch_entry(value, namespace, name)
