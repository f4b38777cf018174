"""split-vector: give each of a block's two vector cores half of the vector work of a mixed kernel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import SubblockIdxOp
from pypto_ir.dialects.tile.descriptors import MakeTensorOp
from pypto_ir.dialects.tile.element import GetValOp
from pypto_ir.dialects.types import TensorSpec, TensorType
from pypto_ir.dialects.value import compute, data
from pypto_ir.dialects.value.base import BOTH_CORES, SPLIT_AXIS, KernelValueOp
from pypto_ir.dialects.value.types import flat_shape, is_value, value_spec, value_type
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.passes.lower_value.flows import Flows, defined_values, retyped, value_kernels
from pypto_ir.passes.support.editing import replace, substitute
from pypto_ir.target import Space
from pypto_ir.target.layouts import BLOCK_BYTES

_ELEMENTWISE = (
    compute.UnaryOp,
    compute.BinaryOp,
    compute.PartialOp,
    compute.CastOp,
    compute.SelectOp,
    data.FullOp,
    data.FillPadOp,
    data.SetValidOp,
)
_Link = tuple[SSAValue, SSAValue, tuple[int | None, int | None]]
"""Two tiles, and for each axis along which the first may be halved, that of the second, or None if it stays whole."""
_SAME, _SWAPPED = (0, 1), (1, 0)


@dataclass(frozen=True)
class SplitVectorPass(ModulePass):
    """Halve the Vec tiles of a kernel that has the attribute `value.split_axis`, unless the halves need each other."""

    name = "split-vector"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in value_kernels(op):
            if not isinstance(axis := kernel.attributes.pop(SPLIT_AXIS, None), IntegerAttr):
                continue
            flows = Flows(kernel)
            if any(value_spec(it).space is None for it in defined_values(flows.ops)):
                raise refuse(kernel, "a tile here has no memory; run place-tiles first")
            if axes := _split_axes(flows, int(bool(axis.value.data))):
                _halve(kernel, flows, axes)


def _in_vec(value: SSAValue) -> bool:
    return is_value(value) and value_spec(value).space is Space.Vec


def _links(op: Operation) -> Iterator[_Link]:
    """Yield how halving one tile of an op halves another."""
    tiles = [it for it in (*op.results, *op.operands) if _in_vec(it)]
    if isinstance(op, _ELEMENTWISE):
        yield from ((first, second, _SAME) for first in tiles for second in tiles)
    elif isinstance(op, compute.ExpandOp | compute.BroadcastOp):
        whole = [it for it in (op.result, op.operands[0]) if _in_vec(it)]
        yield from ((first, second, _SAME) for first in whole for second in whole)
        yield op.result, op.line, (None, 1) if op.dim else (0, None)
        yield op.line, op.result, _SAME
    elif isinstance(op, compute.ReduceOp):
        yield from ((op.source, op.result, _SAME), (op.result, op.source, _SAME))
    elif isinstance(op, data.TransposeOp | data.ReshapeOp) and len(tiles) == 2:
        yield from ((op.source, op.result, _SWAPPED), (op.result, op.source, _SWAPPED))


def _can_halve(op: Operation, axes: dict[SSAValue, int]) -> bool:
    """Tell whether each core can run an op on its own halves. An op with none runs on both, and must not write GM."""
    halved = [it for it in (*op.results, *op.operands) if it in axes]
    if isinstance(op, Instruction):
        return isinstance(op, GetValOp)
    if isinstance(op, data.LoadOp | data.StoreOp):
        needs_half = isinstance(op, data.StoreOp) and _in_vec(op.source)
        return op.peer is None and (len(op.offsets) > 1 and op.row_axis is None if halved else not needs_half)
    if isinstance(op, data.MoveOp):
        return bool(halved) or not any(map(_in_vec, (op.source, op.result)))
    if isinstance(op, data.ReshapeOp) and halved:
        is_flipped = 1 in flat_shape(op.source) and flat_shape(op.source) == flat_shape(op.result)[::-1]
        return is_flipped and value_spec(op.source).dtype is value_spec(op.result).dtype
    if isinstance(op, compute.ReduceOp) and halved:
        return axes[op.source] == op.dim
    if isinstance(op, data.FullOp | compute.BroadcastOp) and halved and op.like is not None:
        return op.like in axes
    others = (*_ELEMENTWISE, compute.ExpandOp, compute.BroadcastOp, data.TransposeOp, data.EmptyOp)
    return not isinstance(op, KernelValueOp) or isinstance(op, others) or not (halved or isinstance(op, data.ReadOp))


def _split_axes(flows: Flows, axis: int) -> dict[SSAValue, int]:
    """Return the axis along which each Vec tile is halved. It is empty if the kernel cannot be split."""
    links: dict[SSAValue, list[_Link]] = {}
    merges = ((merged, source) for merged, sources in flows.sources.items() for source in sources if _in_vec(merged))
    both_ways: list[_Link] = [(*pair, _SAME) for each in merges for pair in (each, each[::-1])]
    for link in (*both_ways, *(link for op in flows.ops for link in _links(op))):
        links.setdefault(link[0], []).append(link)
    moves = [op for op in flows.ops if isinstance(op, data.MoveOp)]
    seeds = [it for op in moves for it in (op.result, op.source) if _in_vec(it)]
    seeds += [op.source for op in flows.ops if seeds and isinstance(op, data.StoreOp) and _in_vec(op.source)]
    axes: dict[SSAValue, int | None] = {}
    for seed in seeds:
        pending: list[tuple[SSAValue, int | None]] = [] if seed in axes else [(seed, axis)]
        while pending:
            tile, along = pending.pop()
            if tile not in axes and along is not None:
                pending += [(other, follows[along]) for _, other, follows in links.get(tile, ())]
            if axes.setdefault(tile, along) != along:
                return {}
    halved = {tile: along for tile, along in axes.items() if along is not None}
    # A core cannot tell how much of a tile is valid from its own half.
    partial = flows.partial_values()
    fits = all(op.source not in partial for op in moves if _in_vec(op.source) or _in_vec(op.result))
    fits = fits and not _rereads(flows) and all(_has_halves(tile, along) for tile, along in halved.items())
    return halved if fits and all(_can_halve(op, halved) for op in flows.ops) else {}


def _rereads(flows: Flows) -> bool:
    """Tell whether a vector core may read from GM what the other has stored."""

    def whole(tensor: SSAValue) -> SSAValue:
        return whole(tensor.owner.source) if isinstance(tensor.owner, MakeTensorOp) else tensor

    stored = {whole(op.tensor) for op in flows.ops if isinstance(op, data.StoreOp) and _in_vec(op.source)}
    reads = (op for op in flows.ops if isinstance(op, GetValOp) or (isinstance(op, data.LoadOp) and _in_vec(op.result)))
    return any(whole(op.operands[0]) in stored for op in reads)


def _has_halves(tile: SSAValue, axis: int) -> bool:
    shape, dtype = flat_shape(tile), value_spec(tile).dtype
    is_line_cut = axis == 1 or shape[1] == 1
    return shape[axis] % 2 == 0 and (not is_line_cut or dtype.nbytes(shape[axis] // 2) % BLOCK_BYTES == 0)


def _halve(kernel: KernelOp, flows: Flows, old_axes: dict[SSAValue, int]) -> None:
    axes = {}
    for tile, axis in old_axes.items():
        shape, dtype, space = value_spec(tile)
        axes[retyped(tile, value_type([size >> (at == axis) for at, size in enumerate(shape)], dtype, space))] = axis
    core = Emitter(flows.ops[0]).emit(SubblockIdxOp).result
    for op in flows.ops:
        for tile in [it for it in (*op.results, *op.operands) if it in axes][:1]:
            _Half(op, tile, axes, core).rewrite()
    kernel.attributes[BOTH_CORES] = UnitAttr()


class _Half:
    """Rewrites an op that names positions in a tile, so that each core takes its own half."""

    def __init__(self, op: Operation, tile: SSAValue, axes: dict[SSAValue, int], core: SSAValue) -> None:
        self.op, self.e, self.axes, self.core = op, Emitter(op), axes, core
        self.axis, self.size = axes[tile], flat_shape(tile)[axes[tile]]

    def _start(self) -> Index:
        return self.e.mul(self.core, self.size)

    def _offsets(self, offsets: tuple[Index, ...]) -> tuple[Index, ...]:
        place = len(offsets) - 2 + self.axis
        return (*offsets[:place], self.e.add(offsets[place], self._start()), *offsets[place + 1 :])

    def _valid(self, valid: tuple[Index, ...]) -> tuple[Index, ...]:
        e, whole = self.e, valid[self.axis]
        own = self.size if whole == 2 * self.size else e.max(e.min(e.sub(whole, self._start()), self.size), 0)
        return (own, valid[1]) if self.axis == 0 else (valid[0], own)

    def rewrite(self) -> None:
        op = self.op
        new: Operation
        if isinstance(op, data.LoadOp):
            new = op.rebuilt(offsets=self._offsets(op.offsets), valid=op.valid and self._valid(op.valid))
        elif isinstance(op, data.StoreOp):
            new = op.rebuilt(offsets=self._offsets(op.offsets))
        elif isinstance(op, data.SetValidOp):
            new = op.rebuilt(valid=self._valid(op.valid))
        else:
            return self._hand_over(op) if isinstance(op, data.MoveOp) else None
        substitute(op, new)
        self.axes |= dict.fromkeys(new.results, self.axis)

    def _hand_over(self, op: data.MoveOp) -> None:
        """Pass a tile between the cube core and both vector cores through GM."""
        e, to_vector = self.e, _in_vec(op.result)
        shape, dtype, _ = value_spec(op.source if to_vector else op.result)
        scratch = e.emit(data.ScratchOp, TensorType(TensorSpec((1, *shape), dtype))).result
        whole, half = (0, 0, 0), self._offsets((0, 0, 0))
        e.emit(data.StoreOp, source=op.source, tensor=scratch, offsets=whole if to_vector else half)
        tile = e.emit(data.LoadOp, op.result.type, tensor=scratch, offsets=half if to_vector else whole).result
        replace(op, [tile])
        self.axes |= {tile: self.axis} if to_vector else {}
