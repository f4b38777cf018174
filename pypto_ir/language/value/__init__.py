"""The value-style language, which scripts import as `pypto.language`. Its ops come from the front end's tables."""

from typing import Any

from pypto_ir.dialects.types import TilePad as PadValue
from pypto_ir.frontend.pro.tile_type import Tile
from pypto_ir.frontend.value.terms import (
    Array,
    AtomicType,
    Index,
    InOut,
    Level,
    MaskPattern,
    Out,
    Role,
    Scalar,
    ScopeMode,
    SplitMode,
    TaskKind,
    Tensor,
)
from pypto_ir.frontend.value.terms import Dynamic as dynamic
from pypto_ir.language.value.functions import jit
from pypto_ir.language.value.names import Namespace
from pypto_ir.language.value.programs import FunctionType, function, program
from pypto_ir.target import DType as DataType
from pypto_ir.target import Layout as TensorLayout
from pypto_ir.target import Space as MemorySpace

INDEX, ND, Mem, Tuple, inline = Index.INDEX, TensorLayout.ND, MemorySpace, tuple, jit.inline
tile = Namespace("pl.tile", aliases={"create": "create_tile"}, members={"MaskPattern": MaskPattern})
tensor = Namespace("pl.tensor", aliases={"create": "create_tensor"})
array, prefetch, system = Namespace("pl.array", "array."), Namespace("pl.prefetch", "prefetch."), Namespace("pl.system")
TASK_ID, TaskId, DynVar = TaskKind.TASK_ID, TaskKind, dynamic
RUNTIME = 0
"""Stands for a scalar in a call of `compile`. Every annotated scalar is a run-time one, so any number does."""
_OPS = Namespace("pl")
globals().update(DataType.__members__)

__all__ = [
    "INDEX",
    "ND",
    "RUNTIME",
    "TASK_ID",
    "Array",
    "AtomicType",
    "DataType",
    "DynVar",
    "FunctionType",
    "InOut",
    "Level",
    "Mem",
    "MemorySpace",
    "Out",
    "PadValue",
    "Role",
    "Scalar",
    "ScopeMode",
    "SplitMode",
    "TaskId",
    "Tensor",
    "TensorLayout",
    "Tile",
    "Tuple",
    "array",
    "dynamic",
    "function",
    "inline",
    "jit",
    "prefetch",
    "program",
    "system",
    "tensor",
    "tile",
]


def __getattr__(name: str) -> Any:
    return getattr(_OPS, name)


def __dir__() -> list[str]:
    return sorted({*__all__, *DataType.__members__, *dir(_OPS)})
