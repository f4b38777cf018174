"""`pl.TileType`, which describes a tile, and the annotation `pl.Tile`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError
from pypto_ir.dialects.types import TilePad, TileSpec
from pypto_ir.frontend.signature import is_index
from pypto_ir.frontend.values import Refusal
from pypto_ir.target import DType, Layout, Space, Target

_LAYOUTS = {
    Space.Left: (Layout.NZ, Layout.ZZ),
    Space.Right: (Layout.ZN,),
    Space.Acc: (Layout.NZ,),
    Space.Scaling: (Layout.ND,),
    Space.ScaleLeft: (Layout.ZZ,),
    Space.ScaleRight: (Layout.NN,),
}
"""The layouts that a tile may have, for the memories that restrict them."""
_FRACTAL_BYTES = (32, 512, 1024)


def _two_integers(sizes: Any, name: str) -> list[int]:
    if not isinstance(sizes, list | tuple) or not all(map(is_index, sizes)):
        raise KernelTypeError(f"{name}={sizes!r} is not a list of integers; write [rows, cols] with constants")
    if len(sizes) != 2:
        raise KernelValueError(
            f"{name}={list(sizes)} has {len(sizes)} dimension(s), but a tile has two; write [rows, cols]"
        )
    return [operator.index(size) for size in sizes]


@dataclass
class TileType:
    """The description of a tile. It reserves no memory; `make_tile` and `make_tile_group` do that."""

    shape: Sequence[int]
    dtype: DType
    target_memory: Space = Space.Vec
    valid_shape: Sequence[int] | None = None
    layout: Layout | None = None
    fractal: int | None = None
    """The fractal's size in bytes. It is only checked: the memory, the layout and the dtype decide the fractal."""
    pad: TilePad | int | None = None
    compact: int | None = None

    def __post_init__(self) -> None:
        self.shape = _two_integers(self.shape, "shape")
        if self.valid_shape is not None:
            self.valid_shape = _two_integers(self.valid_shape, "valid_shape")
        for name, example, kinds in (
            ("dtype", "pl.DT_FP16", (DType,)),
            ("target_memory", "pl.MemorySpace.Vec", (Space,)),
            ("layout", "pl.NZ", (Layout, type(None))),
            ("fractal", "512", (int, type(None))),
            ("pad", "pl.TilePad.zero", (TilePad, int, type(None))),
            ("compact", "1", (int, type(None))),
        ):
            if not isinstance(value := getattr(self, name), kinds):
                raise KernelTypeError(f"{name}={value!r} is not valid for a tile; use a value such as {example}")
        if isinstance(self.pad, int):
            if self.pad not in range(len(TilePad)):
                raise KernelValueError(f"pad={self.pad} is not a mode; use a pl.TilePad, or 0 to {len(TilePad) - 1}")
            self.pad = list(TilePad)[self.pad]
        allowed = _LAYOUTS.get(self.target_memory, tuple(Layout))
        if self.layout is not None and self.layout not in allowed:
            raise KernelValueError(
                f"a tile in {self.target_memory} cannot be {self.layout}; use {' or '.join(allowed)}"
            )

    def spec(self, target: Target) -> TileSpec:
        (rows, cols), (valid_rows, valid_cols) = self.shape, self.valid_shape or (-1, -1)
        memory = target.memories.get(self.target_memory)
        layout = self.layout or (memory.default_layout if memory else Layout.ND)
        if memory and layout in memory.stands_in_for:
            layout = memory.default_layout
        if self.layout is None and self.target_memory is Space.Vec and cols == 1 < rows:
            layout = Layout.DN  # the same bytes, and the only legal layout of a column
        if layout not in (Layout.ND, Layout.DN) and self.fractal not in (None, *_FRACTAL_BYTES):
            raise Refusal(f"there is no fractal of {self.fractal} bytes; leave `fractal` out, or use 32, 512 or 1024")
        pad = self.pad if isinstance(self.pad, TilePad) else TilePad.null
        valid = valid_rows, valid_cols
        return TileSpec(rows, cols, self.dtype, self.target_memory, layout, valid, pad, int(self.compact or 0))


class Tile:
    """`Tile[[64, 128], DT_FP16]` annotates a variable or a helper's parameter. It is not checked."""

    def __init__(self, *_: object, **__: object) -> None:
        raise KernelTypeError("pl.Tile is only an annotation; make a tile with pl.make_tile or pl.make_tile_group")

    def __class_getitem__(cls, _: object) -> type[Tile]:
        return cls
