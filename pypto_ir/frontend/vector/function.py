"""`@pl.vector_function`, and the translation of a call of one into a `vf.func` and a `vf.call`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from xdsl.ir import Region

from pypto_ir.diagnostics import warn
from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError
from pypto_ir.dialects.canonicalization.dead_values import remove_dead_values
from pypto_ir.dialects.locations import file_location, located, refuse
from pypto_ir.dialects.vf.function import CallOp, FuncOp, runs_in_vector_function
from pypto_ir.frontend.binding import create
from pypto_ir.frontend.pro.translator import ProTranslator, SimtFunction
from pypto_ir.frontend.source import definition_of
from pypto_ir.frontend.values import Call, Intrinsic, Value
from pypto_ir.frontend.vector.translator import VectorTranslator
from pypto_ir.frontend.wrappers import refuse_wrappers


@dataclass
class _Specialisation:
    source: FunctionType
    op: FuncOp
    calls: list[CallOp]


_SPECIALISATIONS: WeakKeyDictionary[ProTranslator, list[_Specialisation]] = WeakKeyDictionary()


class VectorFunction:
    def __init__(self, function: FunctionType) -> None:
        update_wrapper(self, function)
        self._function = function

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise KernelTypeError(f"`{self._function.__name__}` is a vector function; call it in a @pl.jit function")

    def translate_call(self, translator: ProTranslator, call: Call) -> Value:
        if isinstance(translator, VectorTranslator):
            return translator.inline(self._function, call.args, call.kwargs)
        inner = VectorTranslator(translator)
        keywords = {name: inner.imported(value) for name, value in call.kwargs.items()}
        inner.inline(self._function, [inner.imported(value) for value in call.args], keywords)
        body = Region(inner.builder.entry)
        # While the body was translated, any register might yet be read, so its loops and branches pass on all of them.
        remove_dead_values(body, keep=lambda op: True)
        inner.builder.finish()
        for kind, message, where in inner.doubts:
            warn(kind, message, where)
        for op in body.walk():
            if not runs_in_vector_function(op):
                raise refuse(op, f"{op.name} cannot run in a vector function; move it to the kernel")
        made = self._specialisation(translator, body)
        made.calls.append(create(translator.builder, CallOp, made.op.sym_name.data, list(inner.inputs)))
        return None

    def _specialisation(self, translator: ProTranslator, body: Region) -> _Specialisation:
        """Return the `vf.func` for this body. Calls whose constants lead to the same body share one."""
        known = _SPECIALISATIONS.setdefault(translator, [])
        # A loop's body may be translated more than once, and the earlier attempts' calls are rolled back.
        for unused in [it for it in known if all(call.parent is None for call in it.calls)]:
            known.remove(unused)
            translator.symbols.remove(unused.op)
        for made in known:
            if made.source is self._function and made.op.body.is_structurally_equivalent(body):
                return made
        taken = {made.op.sym_name.data for made in known}
        # The suffix also keeps it apart from a kernel of the same name.
        name = next(it for n in range(len(taken) + 1) if (it := f"{self._function.__name__}.{n}") not in taken)
        definition = definition_of(self._function)
        op = located(FuncOp(name, body), file_location(definition.file, definition.node.lineno))
        translator.symbols.append(op)
        known.append(_Specialisation(self._function, op, []))
        return known[-1]


def vector_function(
    function: Callable[..., Any] | None = None, *, mode: str = "simd", max_threads: int | None = None
) -> Any:
    """Mark a function whose body computes on registers. A kernel's call of it is one instruction on V."""
    if not isinstance(mode, str):
        raise KernelTypeError(f'mode={mode!r} is not text; use "simd"')
    if mode == "simt" or max_threads is not None:
        return partial(vector_function, mode="simt") if function is None else SimtFunction()
    if mode != "simd":
        raise KernelValueError(f'there is no mode {mode!r}; use "simd"')
    if function is None:
        return partial(vector_function, mode=mode)
    plain = inspect.unwrap(function)
    if not isinstance(plain, FunctionType):
        raise KernelTypeError("pl.vector_function takes a function; put it above a `def`")
    refuse_wrappers(function, "@pl.vector_function")
    return VectorFunction(plain)


class _RegisterOps:
    """The register ops. A kernel may also write `vf.add` without importing anything."""

    def __getattr__(self, name: str) -> Intrinsic:
        if name.startswith("_"):
            raise AttributeError(name)
        return Intrinsic(f"vf.{name}")


Vf = _RegisterOps()
