"""The built-ins that make tiles, groups, tensors and pointers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.tile import descriptors
from pypto_ir.dialects.tile.matmul import NEVER_COMPACT
from pypto_ir.dialects.types import (
    MAX_GROUP_DEPTH,
    GroupSpec,
    GroupType,
    PointerType,
    TensorSpec,
    TensorType,
    TileSpec,
    dtype_of,
    tile_spec,
)
from pypto_ir.dialects.types import TileType as BufferType
from pypto_ir.frontend import scalars
from pypto_ir.frontend.binding import create, create_from
from pypto_ir.frontend.mutex_ids import UNDECIDED
from pypto_ir.frontend.pro.base import ProBase
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.pro.tile_type import TileType
from pypto_ir.frontend.values import Compound, Refusal, Value, constant, describe, has_type
from pypto_ir.target import DType, Layout, Space


class GroupView(Compound):
    """A reinterpreted group. `parts` are the group whose cursor it shares, then its own tile for each slot."""

    NOUN = "reinterpreted tile group"

    def tile(self, tr: ProBase, accessor: type[descriptors.GroupAccessOp], *position: Index) -> Value:
        group, *tiles = self.parts
        create(tr.builder, accessor, group, *position)
        if position:
            return tr.subscript(tuple(tiles), scalars.from_index(position[0]))
        cursor = scalars.wrap_result(tr.builder.emit(descriptors.CursorOp(group)).result)
        under_cursor = tiles[-1:] + tiles[:-1] if accessor is descriptors.PreviousOp else tiles
        return tr.subscript(tuple(under_cursor), cursor)


def _spec(tr: ProBase, tile_type: Value) -> TileSpec:
    if not isinstance(tile_type, TileType):
        raise Refusal(f"the type is {describe(tile_type)}; pass a pl.TileType")
    spec = tile_type.spec(tr.target)
    spec.verify()
    return spec


def _keep_stated_layout(made: descriptors.AllocationOp, tile_type: TileType) -> None:
    if tile_type.compact == 0 and made.slot_addresses() is None:
        made.attributes[NEVER_COMPACT] = UnitAttr()


def _typed(value: Value, kind: type, name: str) -> Any:
    """Return `value` as a constant of class `kind`, or None if it is None. Anything else is refused."""
    value = constant(value, f"`{name}`")
    if value is not None and not isinstance(value, kind):
        raise Refusal(f"`{name}` is {describe(value)}; pass a constant {kind.__name__}")
    return None if value is None else kind(value)


def _integers(value: Value, name: str) -> tuple[int, ...]:
    value = constant(value, f"`{name}`")
    items = tuple(value) if isinstance(value, tuple | range) else (value,)
    if not items or not all(isinstance(item, int) for item in items):
        raise Refusal(f"`{name}` holds {describe(value)}; pass integers")
    return tuple(map(int, items))


@builtin("make_tile")
def make_tile(tr: ProBase, tile_type: Value, *, addr: Value = None, size: Value = None) -> Value:
    """Make a tile of a `TileType` at byte `addr` of its memory. Without `addr` the compiler places it."""
    kind = BufferType(_spec(tr, tile_type))
    addr, size = _typed(addr, int, "addr"), _typed(size, int, "size")
    made = create(tr.builder, descriptors.MakeTileOp, addr, size, result_types=[kind])
    _keep_stated_layout(made, tile_type)
    return made.result


@builtin("make_tile_group")
def make_tile_group(
    tr: ProBase,
    type: Value,
    addrs: Value = None,
    mutex_ids: Value = None,
    depth: Value = None,
    fwd_ids: Value = None,
    bwd_ids: Value = None,
) -> Value:
    """Make a group of tiles of one type, to index or to rotate through with `next()`, `current()` and `previous()`.

    `mutex_ids="auto"` chooses one id for each tile. From one base address, a 4-bit element takes a whole byte of room.
    `fwd_ids` and `bwd_ids` mean nothing without `jit(pipeline=)`.
    """
    spec = _spec(tr, type)
    automatic = isinstance(mutex_ids, str) and mutex_ids == "auto"
    listed = () if mutex_ids is None or automatic else tr.unpack(constant(mutex_ids, "`mutex_ids`"))
    ids = tuple(_integers(slot, "mutex_ids") for slot in listed)
    addrs, depth = constant(addrs, "`addrs`"), _typed(depth, int, "depth")
    if depth is None:
        depth = len(ids) or (len(addrs) if isinstance(addrs, tuple) else None)
    if depth is None:
        raise Refusal("the number of tiles is unknown; give a list of `mutex_ids`, or `depth`")
    if not 0 < depth <= MAX_GROUP_DEPTH:
        raise Refusal(f"a group cannot hold {depth} tiles; give it 1 to {MAX_GROUP_DEPTH}")
    if addrs is not None:
        given = _integers(addrs, "addrs")
        addrs = tuple(addrs + slot * _room(spec) for slot in range(depth)) if isinstance(addrs, int) else given
    kind = GroupType(GroupSpec(depth, spec))
    forward, backward = _signal_ids(tr, fwd_ids, "fwd_ids"), _signal_ids(tr, bwd_ids, "bwd_ids")
    if (forward or backward) and spec.space not in (Space.Vec, Space.Mat):
        raise Refusal(f"the cores cannot share a group in {spec.space}; put it in Vec or Mat")
    ids = (UNDECIDED,) * depth if automatic else ids
    group = create(tr.builder, descriptors.MakeGroupOp, addrs, ids, forward, backward, result_types=[kind])
    _keep_stated_layout(group, type)
    if automatic:
        tr.automatic_groups.add(group)
    return group.result


def _room(spec: TileSpec) -> int:
    """Return the bytes that the language reserves for a tile: at least one for each element."""
    return max(spec.nbytes, spec.rows * spec.cols)


def _signal_ids(tr: ProBase, given: Value, name: str) -> tuple[int, ...]:
    ids = _integers(given, name) if tr.stages is not None and given else ()
    if not all(0 <= number < tr.target.signal_ids for number in ids):
        raise Refusal(f"{name}={list(ids)} is out of range; use 0 to {tr.target.signal_ids - 1}")
    return ids


def _reserved_bytes(tile: SSAValue) -> int:
    """Return the size of the buffer under a tile or a slot, of which an earlier `reinterpret` may show only part."""
    while isinstance(tile.owner, descriptors.ReinterpretOp):
        tile = tile.owner.source
    stated = tile.owner.size if isinstance(tile.owner, descriptors.MakeTileOp) else None
    return max(tile_spec(tile).footprint, stated or _room(tile_spec(tile)))


@builtin("reinterpret")
def reinterpret(tr: ProBase, tile: Value, dtype: Value = None, shape: Value = None, layout: Value = None) -> Value:
    """View a tile, or a group's tiles, with another dtype, shape or layout, and the same mutex ids."""
    source = tile.parts[0] if isinstance(tile, GroupView) else tile
    if not has_type(source, BufferType, GroupType):
        raise Refusal(f"{describe(tile)} cannot be reinterpreted; pass a tile or a tile group")
    if shape is None and (dtype is not None or layout is None):
        raise Refusal("`shape` is missing; give it with a dtype, or give it or a layout alone")
    old = tile_spec(tile.parts[1] if isinstance(tile, GroupView) else tile)
    dtype, layout = _typed(dtype, DType, "dtype") or old.dtype, _typed(layout, Layout, "layout") or old.layout
    sizes = old.shape if shape is None else _integers(shape, "shape")
    if len(sizes) != 2:
        raise Refusal(f"shape={list(sizes)} is not a tile's; write [rows, cols]")
    valid = old.valid if sizes == old.shape else (-1, -1)
    spec = replace(old, rows=sizes[0], cols=sizes[1], dtype=dtype, layout=layout, valid=valid)
    spec.verify()
    if spec.nbytes > (reserved := _reserved_bytes(source)):
        raise Refusal(f"the new tile takes {spec.nbytes} bytes, but the buffer has {reserved}; give a smaller shape")

    def view(of: SSAValue) -> SSAValue:
        return create(tr.builder, descriptors.ReinterpretOp, of, result_types=[BufferType(spec)]).result

    if not has_type(source, GroupType):
        return view(source)
    slots = (tr.builder.emit(descriptors.SlotOp(source, k)).result for k in range(descriptors.group_depth(source)))
    return GroupView(None, (source, *map(view, slots)))


@builtin("set_validshape")
def set_validshape(tr: ProBase, tile: Value, shape: Value) -> None:
    """Set the rows and columns that later ops use of a tile, or of each tile of a group."""
    for target in tile.parts[1:] if isinstance(tile, GroupView) else (tile,):
        create_from(tr.builder, descriptors.SetValidShapeOp, tile=target, shape=shape)


def _element_type(source: Value, dtype: Value) -> DType:
    if not has_type(source, PointerType, TensorType):
        raise Refusal(f"{describe(source)} has no address in global memory; pass a pointer or a tensor")
    chosen: DType = _typed(dtype, DType, "dtype") or dtype_of(source)
    return chosen


@builtin("make_ptr")
def make_ptr(tr: ProBase, ptr: Value, dtype: Value = None) -> Value:
    """Return a pointer to the same GM address, optionally with another dtype."""
    kind = PointerType(_element_type(ptr, dtype))
    return ptr if ptr.type == kind else create(tr.builder, descriptors.MakePointerOp, ptr, result_types=[kind]).result


@builtin("make_tensor")
def make_tensor(
    tr: ProBase, ptr: Value, shape: Value, stride: Value = None, dtype: Value = None, layout: Value = None
) -> Value:
    """Make a tensor at the address of a pointer or of another tensor. Its shape and strides may be run-time values."""
    element = _element_type(ptr, dtype)
    sizes = [scalars.to_index(tr.builder, size) for size in tr.unpack(shape)]
    strides = None if stride is None else [scalars.to_index(tr.builder, step) for step in tr.unpack(stride)]
    static = tuple(size if isinstance(size, int) else None for size in sizes)
    kind = TensorType(TensorSpec(static, element, _typed(layout, Layout, "layout") or Layout.ND))
    return create(tr.builder, descriptors.MakeTensorOp, ptr, sizes, strides, result_types=[kind]).result
