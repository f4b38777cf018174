"""The hand-written built-ins. Any module of this package can add one; it takes precedence over a declared spelling."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NamedTuple, TypeVar

from pypto_ir.frontend import pro
from pypto_ir.frontend.binding import spellings
from pypto_ir.frontend.values import Call, Refusal, Value

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Builtin(NamedTuple):
    name: str
    function: Callable[..., Value]
    signature: inspect.Signature

    def translate_call(self, translator: Any, call: Call) -> Value:
        try:
            self.signature.bind(translator, *call.args, **call.kwargs)
        except TypeError as error:
            names = ", ".join(list(self.signature.parameters)[1:])
            raise Refusal(f"{self.name}: {error}; pass ({names})") from None
        translator.current_call = call
        try:
            return self.function(translator, *call.args, **call.kwargs)
        except Refusal as refusal:
            raise Refusal(f"{self.name}: {refusal}") from None


_REGISTERED: dict[str, Builtin] = {}


def builtin(*names: str) -> Callable[[_Function], _Function]:
    """The function takes the translator, then the call's arguments as the kernel passes them."""

    def register(function: _Function) -> _Function:
        _REGISTERED.update({name: Builtin(name, function, inspect.signature(function)) for name in names})
        return function

    return register


@cache
def builtins() -> dict[str, Builtin]:
    for module in iter_modules(pro.__path__):
        import_module(f"{pro.__name__}.{module.name}")
    return _REGISTERED


def known_names() -> list[str]:
    return sorted({*builtins(), *spellings()})


def is_known(name: str) -> bool:
    return name in builtins() or name in spellings()
