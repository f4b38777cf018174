"""Finds the bytes of GM that a task touches, by following its kernel's scalars and none of its data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.system import scalars
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.ranks import RankOp
from pypto_ir.dialects.tile import descriptors, element, transfer
from pypto_ir.dialects.types import tile_spec
from pypto_ir.dialects.value.types import dense_strides
from pypto_ir.language.value.interpreter import Interpreter
from pypto_ir.language.value.memory import Memory, View
from pypto_ir.target import KernelKind


class Touch(NamedTuple):
    """The bytes of one memory that one op reads or writes, as sorted runs."""

    op: Operation
    writes: bool
    adds: bool
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    """For each run, the furthest end of it and the runs before it."""

    def conflicts_with(self, other: Touch) -> bool:
        if not (self.writes or other.writes) or (self.adds and other.adds):
            return False
        # The last of the other's runs that starts before each of these ends. The ends only grow, so it alone can reach.
        last = np.searchsorted(other.starts, self.stops) - 1
        return bool(((last >= 0) & (other.stops[last] > self.starts)).any())


class _Unknown(Exception):
    """Raised when a kernel's addresses depend on what it computes, or on another rank."""


class _Follower(Interpreter):
    def __init__(self) -> None:
        super().__init__()
        self.block = self.subblock = 0
        self.runs: dict[tuple[Memory, Operation], set[tuple[int, int, int, int]]] = defaultdict(set)
        """For each memory and op: the first byte, the rows, the step between them and the bytes of each."""

    def execute(self, op: Any) -> Any:
        values = self.values
        if isinstance(op, RankOp):
            raise _Unknown
        if isinstance(op, transfer.TransferOp):
            tile, tensor = op.sides()
            if isinstance(view := values[tensor], View):
                steps = [0 if axis is None else view.strides[axis] for axis in op.axes]
                (rows, cols), first = values[tile], sum(map(mul, self.numbers(op.offsets), view.strides))
                self._touch(op, view, first, rows, steps[0], cols)
        elif isinstance(op, element.ElementOp):
            return self._element(op)
        elif isinstance(op, descriptors.MakeTileOp | descriptors.ReinterpretOp):
            return list(tile_spec(op.result).initial_valid)
        elif isinstance(op, descriptors.SetValidShapeOp):
            values[op.tile][:] = self.numbers(op.shape)
        elif isinstance(op, descriptors.ValidDimOp):
            return (values[op.tile] or (0, 0))[op.axis]
        elif isinstance(op, descriptors.DimOp):
            return values[op.tensor].shape[op.axis]
        elif isinstance(op, descriptors.MakeTensorOp):
            shape = self.numbers(op.shape)
            return replace(values[op.source], shape=shape, strides=self.numbers(op.stride or dense_strides(shape)))
        elif isinstance(op, scalars.BlockOp | scalars.SubblockIdxOp):
            return self.block if isinstance(op, scalars.BlockOp) else self.subblock
        return None

    def _element(self, op: Any) -> Any:
        view, (offset,) = self.values[op.container], self.numbers([op.offset])
        if isinstance(view, View):
            self._touch(op, view, offset, 1, 0, 1)
        if not op.results:
            return None
        if (
            not isinstance(view, View)
            or view.memory.data is None
            or not 0 <= view.dtype.nbytes(offset) < view.inside().nbytes
        ):
            return 0 if isinstance(view, list) and _only_moves_data(op) else _give_up()
        return replace(view, shape=(1,), strides=(1,), offset=view.offset + view.dtype.nbytes(offset)).array().item()

    def _touch(self, op: Operation, view: View, first: int, rows: int, step: int, cols: int) -> None:
        if rows > 0 and cols > 0:
            size = view.dtype.nbytes
            self.runs[view.memory, op].add((view.offset + size(first), rows, size(step), size(cols)))


def _only_moves_data(op: Operation) -> bool:
    """Tell whether the element that an op reads decides no address and no branch."""
    users = (use.operation for use in op.results[0].uses)
    return all(isinstance(it, element.SetValOp) and it.offset is not op.results[0] for it in users)


def _give_up() -> Any:
    raise _Unknown


def footprint(kernel: KernelOp, waves: Sequence[tuple[int, Sequence[Any]]]) -> dict[Memory, list[Touch]] | None:
    """Return what a task touches, given the blocks and the arguments of each wave. None if that cannot be told."""
    follower = _Follower()
    try:
        for blocks, arguments in waves:
            for follower.block in range(blocks):
                for follower.subblock in range(1 + (kernel.kind is KernelKind.hybrid)):
                    list(follower.run(kernel.body.block, arguments))
    except (_Unknown, KernelError):
        return None
    found = defaultdict(list)
    for (memory, op), boxes in follower.runs.items():
        starts = np.concatenate([first + step * np.arange(rows) for first, rows, step, _ in boxes])
        order, lengths = np.argsort(starts), np.repeat([box[3] for box in boxes], [box[1] for box in boxes])
        stops = np.maximum.accumulate((starts + lengths)[order])
        writes = isinstance(op, transfer.StoreOp | element.SetValOp)
        adds = isinstance(op, transfer.StoreOp) and op.atomic is transfer.AtomicType.AtomicAdd
        found[memory].append(Touch(op, writes, adds, starts[order], stops))
    return found
