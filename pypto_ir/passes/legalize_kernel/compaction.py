"""Makes the cube unit's tiles `compact` where they need it and the author has left that open."""

from collections import defaultdict
from dataclasses import replace

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_ir.analysis.origins import merges
from pypto_ir.diagnostics import warn
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import located, source_of
from pypto_ir.dialects.references import Families
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import AllocationOp, DerivedTileOp, ReinterpretOp, SetValidShapeOp
from pypto_ir.dialects.tile.geometry import pitch_axis
from pypto_ir.dialects.tile.matmul import NEVER_COMPACT, ProductOp
from pypto_ir.dialects.tile.movement import MoveOp
from pypto_ir.dialects.types import GroupType, TileSpec, TileType, tile_spec
from pypto_ir.passes.support.editing import program_ops
from pypto_ir.target import Space
from pypto_ir.target.layouts import round_up


def compact_tails(kernel: KernelOp) -> None:
    """Make tiles with a possible tail compact. A product packs its valid fractals, so its copies must too."""
    ops = program_ops(kernel)
    products = [op for op in ops if isinstance(op, ProductOp)]
    staging = [op for op in ops if isinstance(op, MoveOp) and op.keeps_declared_pitch]
    if not products and not staging:
        return
    tiles = _Tiles(kernel, ops)
    for move in staging:
        if tiles.may_have_tail(move.dst_tile, 0) and tiles.has_alias(move.dst_tile):
            cause = "pto-isa packs a compact tail in NZ, though `insert` reads it by its declared rows"
            warn("unsettled", f"{cause}, so an alias may see other bytes; move all rows", source_of(move))
    needy: list[SSAValue] = []
    for op in products:
        factors = op.lhs_tile, op.rhs_tile
        needy += [it for it in factors if tiles.may_have_tail(it, pitch_axis(tile_spec(it)))]
        if tiles.may_have_tail(op.lhs_tile, 0):
            needy.append(op.dst_tile)
    for family in {tiles.head(tile): tiles.family(tile) for tile in needy}.values():
        _make_compact(family)


class _Tiles:
    """A kernel's tiles and groups, in families that must keep one type."""

    def __init__(self, kernel: KernelOp, ops: list[Operation]) -> None:
        views = [op for op in ops if isinstance(op, DerivedTileOp)]
        flows = [*merges(kernel), *((op.source, op.result) for op in views if not isinstance(op, ReinterpretOp))]
        self.head = Families(ops, flows).head
        self._members: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._shapes: defaultdict[SSAValue, list[tuple[Index, ...]]] = defaultdict(list)
        self._allocations = [op for op in ops if isinstance(op, AllocationOp)]
        self._reinterpreted = {
            self.head(value) for op in views if isinstance(op, ReinterpretOp) for value in (op.source, op.result)
        }
        for op in ops:
            arguments = (argument for region in op.regions for block in region.blocks for argument in block.args)
            for value in (*op.results, *arguments):
                if isinstance(value.type, TileType | GroupType):
                    self._members[self.head(value)].append(value)
            if isinstance(op, SetValidShapeOp):
                self._shapes[self.head(op.tile)].append(op.shape)

    def family(self, tile: SSAValue) -> list[SSAValue]:
        return self._members[self.head(tile)]

    def may_have_tail(self, tile: SSAValue, axis: int) -> bool:
        """Tell whether a tile's valid shape may fill fewer fractals along `axis` than its declared shape."""
        spec = tile_spec(tile)
        sizes = (constant_of(shape[axis]) for shape in (spec.initial_valid, *self._shapes[self.head(tile)]))
        return any(size is None or 0 < round_up(size, spec.fractal[axis]) < spec.shape[axis] for size in sizes)

    def has_alias(self, tile: SSAValue) -> bool:
        """Tell whether a tile of another type, but the same dtype, starts at one of its addresses."""
        spec, head = tile_spec(tile), self.head(tile)
        mine = {at for op in self._allocations if self.head(op.result) is head for at in op.slot_addresses() or ()}
        return head in self._reinterpreted or any(
            (other := tile_spec(op.result)) != spec
            and (other.space, other.dtype) == (spec.space, spec.dtype)
            and op.planned is None
            and not mine.isdisjoint(op.slot_addresses() or ())
            for op in self._allocations
        )


def _make_compact(family: list[SSAValue]) -> None:
    made = [value.owner for value in family if isinstance(value.owner, AllocationOp | ReinterpretOp)]
    is_owned = all(
        isinstance(op, AllocationOp) and op.slot_addresses() is None and NEVER_COMPACT not in op.attributes
        for op in made
    )
    if not made or not is_owned:
        return
    old = tile_spec(family[0])
    new = replace(old, compact=old.compact or 1)
    if old.space is Space.Acc and 0 <= old.valid[0] < old.rows:
        # A move from Acc steps by the declared rows if the type fixes the valid ones.
        new = replace(new, valid=(-1, -1))
        for op in made:
            Rewriter.insert_op(located(SetValidShapeOp(op.result, old.initial_valid), op), InsertPoint.after(op))
    for value in family if new != old else ():
        Rewriter.replace_value_with_new_type(value, _with_spec(value.type, new))


def _with_spec(kind: Attribute, spec: TileSpec) -> Attribute:
    return GroupType(kind.data._replace(tile=spec)) if isinstance(kind, GroupType) else TileType(spec)
