"""The value-style language, which scripts import as `pypto.language`. Its ops come from the front end's tables."""

from typing import Any

from pypto_ir.dialects.types import TilePad as PadValue
from pypto_ir.frontend.pro.tile_type import Tile
from pypto_ir.frontend.value.terms import AtomicType, Index, InOut, Level, Out, Scalar, Tensor
from pypto_ir.frontend.value.terms import Dynamic as dynamic
from pypto_ir.language.value.functions import jit
from pypto_ir.language.value.names import Namespace
from pypto_ir.target import DType as DataType
from pypto_ir.target import Layout as TensorLayout
from pypto_ir.target import Space as MemorySpace

INDEX, ND, Mem, Tuple, inline = Index.INDEX, TensorLayout.ND, MemorySpace, tuple, jit.inline
tile = Namespace("pl.tile", aliases={"create": "create_tile"})
tensor = Namespace("pl.tensor", aliases={"create": "create_tensor"})
_OPS = Namespace("pl")
globals().update(DataType.__members__)

__all__ = [
    "INDEX",
    "ND",
    "AtomicType",
    "DataType",
    "InOut",
    "Level",
    "Mem",
    "MemorySpace",
    "Out",
    "PadValue",
    "Scalar",
    "Tensor",
    "TensorLayout",
    "Tile",
    "Tuple",
    "dynamic",
    "inline",
    "jit",
    "tensor",
    "tile",
]


def __getattr__(name: str) -> Any:
    return getattr(_OPS, name)


def __dir__() -> list[str]:
    return sorted({*__all__, *DataType.__members__, *dir(_OPS)})
