"""`@pl.program` and `@pl.function`, which write a program as a class."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError, UnsupportedError
from pypto_ir.frontend.source import definition_of
from pypto_ir.frontend.value.terms import FunctionKind, Level, Plane, Role, Tensor
from pypto_ir.language.value.arguments import annotated, placeholders
from pypto_ir.language.value.compiled import CompiledProgram, is_abstract
from pypto_ir.language.value.config import RunConfig
from pypto_ir.language.value.functions import JitFunction, decorate

FunctionType = FunctionKind
_PLANES = {
    FunctionType.Orchestration: Plane.device,
    **dict.fromkeys((FunctionType.InCore, FunctionType.AIC, FunctionType.AIV), Plane.incore),
}


def function(
    body: Callable[..., Any] | None = None,
    /,
    *,
    type: FunctionType = FunctionType.Opaque,
    level: Level | None = None,
    role: Role | None = None,
    **options: Any,
) -> Any:
    """Mark a method of a program, or a function that programs call."""
    if type in (FunctionType.Group, FunctionType.Spmd):
        cause = f"pl.FunctionType.{type.name} pairs kernels by hand, which is not supported"
        raise UnsupportedError(f"{cause}; write one InCore function, and start it under pl.spmd")
    if body is None:
        return partial(function, type=type, level=level, role=role, **options)
    plane = _PLANES.get(type, Plane.device if role is Role.Orchestrator else Plane.inline)
    if level is Level.HOST:
        plane = Plane.callback if role is Role.SubWorker else Plane.host
    made = decorate(plane, body, **{name: it for name, it in options.items() if name not in ("strict_ssa", "attrs")})
    made.func_type, made.requires_runtime_binding = type, plane is Plane.callback and is_abstract(made)
    return made


class Program:
    """The functions of a class. In their bodies, `self` stands for this."""

    description = "a program"

    def __init__(self, definition: type) -> None:
        self.name = definition.__name__
        self.functions = {name: it for name, it in vars(definition).items() if isinstance(it, JitFunction)}
        for member in self.functions.values():
            member.owner = self

    def get_function(self, name: str) -> JitFunction | None:
        return self.functions.get(name)

    def __getattr__(self, name: str) -> JitFunction:
        if name not in vars(self).get("functions", ()):
            raise AttributeError(f"the program has no function `{name}`")
        return self.functions[name]

    def as_python(self) -> str:
        methods: list[ast.stmt] = [definition_of(it.function).node for it in self.functions.values()]
        lines = "\n\n".join(map(ast.unparse, methods)).splitlines()
        return "\n".join(["@pl.program", f"class {self.name}:", *(f"    {line}".rstrip() for line in lines)])

    def _entry(self) -> JitFunction:
        """Return the function that no other calls."""
        called = {name for it in self.functions.values() for name in it.function.__code__.co_names}
        free = [it for name, it in self.functions.items() if name not in called]
        for plane in (Plane.host, Plane.device, Plane.inline):
            if entries := [it for it in free if it.plane is plane]:
                entry = entries[-1]
                if plane is Plane.inline:
                    entry = JitFunction(entry.function, Plane.device, entry.enclosing)
                    entry.owner = self
                return entry
        raise KernelValueError(f"`{self.name}` has no entry; give it an Orchestration function that no other calls")

    def compile(self, config: RunConfig | None = None) -> CompiledProgram:
        """Compile for the annotated shapes. If some are dynamic, each call compiles for its own."""
        entry = self._entry()
        tensors = (name for name, note in entry.annotations.items() if note is None or isinstance(note, Tensor))
        is_static = all(annotated(entry, name, {}) for name in tensors)
        return entry.compiled(placeholders(entry) if is_static else None, entry.machine(config))


def program(definition: type | None = None, /, *, strict_ssa: bool = False) -> Any:
    if definition is not None and not isinstance(definition, type):
        raise KernelTypeError(f"@pl.program cannot compile {definition!r}; decorate a class")
    return program if definition is None else Program(definition)
