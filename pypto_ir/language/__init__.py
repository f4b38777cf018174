"""What kernel authors import as `pl`. Ops, and the enums of their options, come from the ops' declarations."""

from importlib import import_module
from typing import Any, TypeVar

from pypto_ir.diagnostics.misuse import MissingNameError
from pypto_ir.frontend.pro.capacities import memory_capacity
from pypto_ir.frontend.pro.tile_type import Tile, TileType
from pypto_ir.frontend.signature import DYNAMIC, STATIC, Input, Output, Ptr, Scalar, Tensor
from pypto_ir.language import names, pipeline, simt, system
from pypto_ir.language.kernel import Kernel, jit
from pypto_ir.target import DType as DataType
from pypto_ir.target import Layout as TensorLayout
from pypto_ir.target import Pipe as PipeType
from pypto_ir.target import Space as MemorySpace

_Function = TypeVar("_Function")

OP_PREFIX = ""
"""Tells the front end that this module's attributes are ops, spelled with this prefix."""

mutex = system
_CONSTANTS = {**{f"DT_{dtype.name}": dtype for dtype in DataType}, **TensorLayout.__members__}
_VECTOR_NAMES = ("Vf", "vector_function")
_IR_BUILDING = frozenset(
    ("function", "program", "FunctionType", "parse", "loads", "parse_program", "loads_program", "parser", "MemRef")
)
# `pl.kernel` defers a definition on the device, as `jit` does here. It hides the submodule of that name.
globals().update(_CONSTANTS, kernel=jit, KernelDef=Kernel)

__all__ = [
    "DYNAMIC",
    "STATIC",
    "DataType",
    "Input",
    "MemorySpace",
    "Output",
    "PipeType",
    "Ptr",
    "Scalar",
    "Tensor",
    "TensorLayout",
    "Tile",
    "TileType",
    "inline",
    "jit",
    "memory_capacity",
    "mutex",
    "pipeline",
    "simt",
    "system",
]


def inline(function: _Function) -> _Function:
    """Return the function unchanged, since every function that a kernel calls is inlined."""
    return function


def __getattr__(name: str) -> Any:
    if name in _VECTOR_NAMES:
        return getattr(import_module("pypto_ir.frontend.vector"), name)
    if name in _IR_BUILDING:
        raise MissingNameError(f"`pl.{name}` builds the device compiler's IR and is not supported; use @pl.jit")
    return names.declared_name(__name__, OP_PREFIX, name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_CONSTANTS, *_VECTOR_NAMES, *names.declared_names(OP_PREFIX)})
