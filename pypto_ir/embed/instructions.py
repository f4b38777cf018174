"""Lets other dialects declare instructions. Mistakes are refused, as they would give wrong sync or numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Attribute, SSAValue

from pypto_ir.diagnostics.misuse import KernelTypeError
from pypto_ir.dialects import declaration
from pypto_ir.dialects.declaration import DeclaredOp, Role
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.types import TensorType, TileType
from pypto_ir.sim import semantics, views
from pypto_ir.sim.numerics import Array, numpy_dtype
from pypto_ir.sim.semantics import Fault, Machine
from pypto_ir.target import Pipe

_Declared = TypeVar("_Declared", bound=DeclaredOp)
_Semantics = TypeVar("_Semantics", bound=Callable[..., Any])
_PIPES = [pipe for pipe in Pipe if pipe is not Pipe.ALL]


def operand(*types: type[Attribute], role: Role | None = None, **details: Any) -> SSAValue:
    """Declare an operand whose type is of one of these classes. A tile needs a `role`."""
    for kind in types:
        if not (isinstance(kind, type) and issubclass(kind, Attribute)):
            raise KernelTypeError(f"{kind} is not a class of type; give one such as TileType or Float32Type")
    if role is None and not any(issubclass(kind, TileType | TensorType) for kind in types):
        role = Role.NONE
    if not isinstance(role, Role):
        raise KernelTypeError("this operand has no role, so it would get no sync; give one, as in role=Role.READ")
    return declaration.operand(*types, role=role, **details)


def declare(cls: type[_Declared]) -> type[_Declared]:
    """Make an op of a subclass of `Instruction`. Use it as a class decorator."""
    if not issubclass(cls, DeclaredOp):
        raise KernelTypeError(f"{cls.__name__} is not an instruction; derive it from embed.Instruction")
    if "." not in getattr(cls, "name", ""):
        raise KernelTypeError(f'{cls.__name__} has no name; set name = "dialect.op"')
    if issubclass(cls, Instruction) and cls.pipe is Instruction.pipe:
        pipe = getattr(cls, "PIPE", None)
        if not any(pipe is known for known in _PIPES):
            choices = ", ".join(f"Pipe.{known.name}" for known in _PIPES)
            raise KernelTypeError(f"{cls.name} has no pipe; set PIPE to one of {choices}")
    return declaration.declare(cls)


class TileView:
    """A tile as plug-in semantics see it. Unlike the simulator's own view, it checks writes and protects reads."""

    def __init__(self, view: views.TileView) -> None:
        self._view = view
        self.valid: tuple[int, int] = view.valid

    def read(self) -> Array:
        """Return the valid region as a read-only array."""
        values = self._view.read().view()
        values.flags.writeable = False
        return values

    def write(self, values: Array) -> None:
        """Put a matrix of the tile's dtype at its top left."""
        view, values = self._view, np.asarray(values)
        dtype, (rows, cols) = numpy_dtype(view.dtype), view.spec.shape
        if values.dtype != dtype:
            cause = f"{view.name} holds {dtype}, but this op's semantics write {values.dtype}"
            raise Fault("invalid", f"{cause}; convert the array with astype")
        if values.ndim != 2 or values.shape[0] > rows or values.shape[1] > cols:
            cause = f"{view.name} is {rows}x{cols}, but this op's semantics write an array of shape {values.shape}"
            raise Fault("invalid", f"{cause}; write a matrix of the valid shape, {view.valid}")
        view.write(values)


def implements(*kinds: type[Instruction]) -> Callable[[_Semantics], _Semantics]:
    """Register `f(machine, op, *arguments)` as what the simulator does for these instructions."""
    if not kinds or not all(isinstance(kind, type) and issubclass(kind, Instruction) for kind in kinds):
        raise KernelTypeError("implements needs the class of an instruction; write @embed.implements(MyOp)")

    def register(function: _Semantics) -> _Semantics:
        @semantics.implements(*kinds)
        @wraps(function)
        def execute(machine: Machine, op: Instruction, *arguments: Any) -> Any:
            return function(machine, op, *(TileView(it) if isinstance(it, views.TileView) else it for it in arguments))

        return function

    return register
