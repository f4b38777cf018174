"""The names of a language that are translated by hand-written functions."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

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


class BuiltinTable(dict[str, Builtin]):
    """A table of built-ins. `@table(*names)` registers a function of the translator and the call's arguments."""

    def __call__(self, *names: str) -> Callable[[_Function], _Function]:
        def register(function: _Function) -> _Function:
            self.update({name: Builtin(name, function, inspect.signature(function)) for name in names})
            return function

        return register
