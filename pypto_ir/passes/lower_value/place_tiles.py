"""place-tiles: choose a memory for each tile, and move it where an op needs it in another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import UndefinedOp
from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.dialects.types import TilePad
from pypto_ir.dialects.value import compute, data
from pypto_ir.dialects.value.base import KernelValueOp
from pypto_ir.dialects.value.types import ValueType, is_value, value_spec
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.passes.lower_value.flows import Flows, closure, defined_values, is_blank, retyped, value_kernels
from pypto_ir.passes.support.editing import block_of, discard, program_ops, replace
from pypto_ir.target import DType, Space
from pypto_ir.target.layouts import FRACTAL_ROWS

FED_BY_MAT = (Space.Left, Space.Right, Space.Bias)


@dataclass(frozen=True)
class PlaceTilesPass(ModulePass):
    """Put what only the cube unit reads in Mat, products in Acc, and the rest in Vec, with moves between them."""

    name = "place-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in value_kernels(op):
            values = defined_values(program_ops(kernel))
            if any(len(value_spec(it).shape) != 2 for it in values):
                raise refuse(kernel, "a tile here does not have two axes; run flatten-axes first")
            if any(value_spec(it).space is None for it in values):
                _Placement(kernel).apply()


def _is_view_in_mat(op: object) -> bool:
    """Tell whether an op can give its result in Mat by looking at its operand there."""
    if isinstance(op, data.SliceOp):
        return not any(isinstance(offset, int) and offset % FRACTAL_ROWS for offset in op.offsets)
    if isinstance(op, data.FillPadOp):  # it works in place, and the padding of a view may be another tile's data
        return op.pad is TilePad.zero and isinstance(op.source.owner, data.LoadOp) and op.source.has_one_use()
    return isinstance(op, data.SetValidOp | data.TransposeOp) or (
        isinstance(op, data.MoveOp) and op.memory is Space.Mat
    )


def _narrows_like_fixpipe(op: object) -> bool:
    if not isinstance(op, compute.CastOp) or op.mode is not RoundMode.CAST_RINT or op.saturate is False:
        return False
    return value_spec(op.source).dtype is DType.FP32 and value_spec(op.result).dtype in (DType.FP16, DType.BF16)


def _cube_operands(op: Operation) -> list[SSAValue]:
    if isinstance(op, compute.MatmulOp):
        return [op.lhs, op.rhs, *filter(None, [op.bias])]
    return [op.source] if isinstance(op, data.MoveOp) and op.memory in FED_BY_MAT else []


class _Placement:
    def __init__(self, kernel: KernelOp) -> None:
        self.kernel, self.flows = kernel, Flows(kernel)
        self.spaces: dict[SSAValue, Space] = {}
        self.copies: dict[tuple[SSAValue, Space], list[SSAValue]] = {}
        self.for_cube = set(closure((it for op in self.flows.ops for it in _cube_operands(op)), self._earlier))
        self.for_vector = set(closure(self._vector_operands(), self._earlier))

    def _earlier(self, tile: SSAValue) -> list[SSAValue]:
        owner = tile.owner
        return [owner.operands[0]] if isinstance(owner, Operation) and _is_view_in_mat(owner) else self._merged(tile)

    def _merged(self, tile: SSAValue) -> list[SSAValue]:
        return self.flows.sources.get(tile, [])

    def _vector_operands(self) -> Iterator[SSAValue]:
        """Yield the tiles that cannot be in Mat, from which no data path leads to Vec."""
        for op in self.flows.ops:
            takes_mat = isinstance(op, data.ValidDimOp) or _is_view_in_mat(op) or _cube_operands(op)
            if isinstance(op, KernelValueOp) and not takes_mat:
                yield from filter(is_value, op.operands)
        for edge in self.flows.edges:  # control flow carries only whole tiles of the usual layout
            tile = edge.source
            while isinstance(tile.owner, data.SetValidOp | data.MoveOp) and _is_view_in_mat(tile.owner):
                tile = tile.owner.source
            if isinstance(tile.owner, data.SliceOp | data.TransposeOp):
                yield tile

    def _space_of(self, tile: SSAValue) -> Space | None:
        """Return a tile's memory from what is known of its operands', or None while any would do."""
        op, only_cube = tile.owner, tile in self.for_cube and tile not in self.for_vector
        if tile in self.flows.sources:
            known = {self.spaces[it] for it in self._merged(tile) if it in self.spaces}
            return Space.Mat if Space.Mat in known else Space.Vec if len(known) > 1 else next(iter(known), None)
        if is_blank(tile):
            return None
        if isinstance(op, data.LoadOp):
            return Space.Mat if only_cube and op.memory is not Space.Vec and op.peer is None else Space.Vec
        if isinstance(op, compute.MatmulOp):
            return Space.Acc
        if isinstance(op, data.MoveOp):
            return Space.Vec if op.memory is Space.Mat and tile in self.for_vector else op.memory
        if isinstance(op, data.SetValidOp):
            return self.spaces.get(op.source)
        source = self.spaces.get(op.operands[0]) if isinstance(op, Operation) and op.operands else None
        if source is Space.Acc and _narrows_like_fixpipe(op) and (only_cube or _is_stored_at_once(tile)):
            return Space.Mat if only_cube else Space.Acc
        return Space.Mat if source is Space.Mat and _is_view_in_mat(op) else Space.Vec

    def _choose(self, values: list[SSAValue]) -> None:
        for result, held in self.flows.carried.items():  # a loop's result has the type of what it carries
            self.flows.sources[held].append(result)
        for _ in range(len(values) + 1):
            before = dict(self.spaces)
            for tile in values:
                if (space := self._space_of(tile)) is not None:
                    self.spaces[tile] = space
            if before == self.spaces:
                return

    def apply(self) -> None:
        values = defined_values(self.flows.ops)
        self._choose(values)
        for tile in values:
            retyped(tile, _placed(tile, self.spaces.get(tile, Space.Vec)))
        flows = Flows(self.kernel)
        wanted = {(edge.user, edge.position): value_spec(edge.merged).space for edge in flows.edges}
        for op in flows.ops:
            for position, tile in enumerate(op.operands):
                if is_value(tile) and (space := wanted.get((op, position)) or _needed(op, tile, position)):
                    op.operands[position] = self._moved(op, tile, space)
            if isinstance(op, data.MoveOp) and op.source.type == op.result.type:
                replace(op, [op.source])
            elif isinstance(op, compute.CastOp) and value_spec(op.result).space is Space.Acc:
                replace(op, [op.source])  # a store from Acc narrows by itself
        for op in reversed(program_ops(self.kernel)):
            if op.results and is_value(op.results[0]) and not op.results[0].uses and is_blank(op.results[0]):
                discard(op)

    def _moved(self, user: Operation, tile: SSAValue, space: Space) -> SSAValue:
        if (source := value_spec(tile).space) is space:
            return tile
        e, kind = Emitter(user), _placed(tile, space)
        if is_blank(tile):
            if isinstance(op := tile.owner, data.SetValidOp):
                return e.emit(data.SetValidOp, kind, source=self._moved(user, op.source, space), valid=op.valid).result
            return e.emit(UndefinedOp if isinstance(op, UndefinedOp) else data.EmptyOp, kind).result
        if isinstance(user, data.WriteOp):
            raise e.error("only a tile in Vec can be written to; pl.move it there first")
        if source not in (Space.Vec, Space.Acc) or space not in (Space.Vec, Space.Mat):
            fix = "start an accumulator with pl.matmul" if space is Space.Acc else "use the tile that it was moved from"
            raise e.error(f"a tile in {source} is needed in {space}, and no data path leads there; {fix}")
        copies = self.copies.setdefault((tile, space), [])
        if not any(isinstance(use.operation, data.WriteOp) for use in tile.uses):
            for copy in copies:
                if isinstance(copy.owner, Operation) and block_of(copy.owner).is_ancestor(user):
                    return copy
        copies.append(e.emit(data.MoveOp, kind, source=tile, memory=space).result)
        return copies[-1]


def _is_stored_at_once(tile: SSAValue) -> bool:
    """Tell whether a tile's only use is a store, with no other op on tiles before it."""
    following = tile.owner.next_op if isinstance(tile.owner, Operation) else None
    while following is not None and not following.regions and not isinstance(following, KernelValueOp):
        following = following.next_op
    is_local = isinstance(following, data.StoreOp) and following.peer is None and following.source is tile
    return is_local and tile.has_one_use()


def _placed(tile: SSAValue, space: Space) -> ValueType:
    return ValueType(value_spec(tile)._replace(space=space))


def _needed(op: Operation, tile: SSAValue, position: int) -> Space | None:
    """Return the memory in which an op takes an operand, or None if it takes it where it is."""
    space = value_spec(tile).space
    if isinstance(op, compute.MatmulOp):
        if position == 2 and op.acc is not None:
            return Space.Acc
        return None if space is FED_BY_MAT[position] else Space.Mat
    if isinstance(op, data.StoreOp):
        return None if space is Space.Acc and op.peer is None else Space.Vec
    if isinstance(op, data.ValidDimOp) or (isinstance(op, data.FullOp | compute.BroadcastOp) and tile is op.like):
        return None if position == 0 or not isinstance(op, compute.BroadcastOp) else Space.Vec
    made = value_spec(op.results[0]).space if op.results and is_value(op.results[0]) else Space.Vec
    if isinstance(op, data.MoveOp):
        return Space.Mat if made in FED_BY_MAT and made is not space else made
    return Space.Acc if isinstance(op, compute.CastOp) and made is not Space.Vec else made
