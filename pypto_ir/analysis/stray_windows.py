"""Finds the loads and stores whose window leaves an axis of its tensor, as far as constants show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf, prod
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.integers import IntegerAnalysis
from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.valid_shapes import NearestShapes
from pypto_ir.diagnostics import Finding
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.hints import from_hint
from pypto_ir.dialects.instruction import Instruction, Window
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.structure import Jump, ancestors, as_branch, as_exit, as_loop, constant_of, constant_trips, walk
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.ranks import RemoteStoreOp
from pypto_ir.dialects.tile.descriptors import SetStrideOp
from pypto_ir.dialects.tile.transfer import StoreOp, TransferOp
from pypto_ir.dialects.tile.windows import extents_along, is_known_idiom, leaving, row_axis, stray_axis
from pypto_ir.dialects.types import tensor_spec
from pypto_ir.target import Layout

_ANY_SIZE = 1 << 63


class Stray(NamedTuple):
    op: TransferOp
    message: str
    is_certain: bool
    """Whether the access is an error in every launch. If not, it may never run, or be an idiom or a harmless load."""

    def error(self) -> Finding:
        return Finding("out-of-bounds", "error", self.message, (source_of(self.op),))


def stray_windows(kernel: KernelOp) -> list[Stray]:
    finder = _Finder(kernel)
    found = (finder.check(op, is_certain) for op, is_certain in _transfers(kernel.body.block, True, _skipping(kernel)))
    return [stray for stray in found if stray is not None]


def _skipping(kernel: KernelOp) -> dict[Operation, bool]:
    """Map each op that contains an early exit to whether that exit can jump past the op's end."""
    found: dict[Operation, bool] = {}
    for op in walk(kernel):
        if op.next_op is None and (way := as_exit(op)):
            found |= dict.fromkeys(ancestors(op, way.destination), True)
            if way.jump is Jump.OUT and way.destination is not None:
                found.setdefault(way.destination, False)
    return found


def _transfers(block: Block, is_certain: bool, skipping: dict[Operation, bool]) -> Iterator[tuple[TransferOp, bool]]:
    """Yield each load and store, and whether it is certain to run on every trip of the loops around it."""
    for op in block.ops:
        if isinstance(op, TransferOp):
            yield op, is_certain
        elif op.regions and not isinstance(op, Instruction):
            loop = as_loop(op)
            enters = bool(constant_trips(loop)) and op not in skipping if loop else not as_branch(op)
            if isinstance(op, SectionOp):
                enters = all(each.core is op.core for each in ancestors(op) if isinstance(each, SectionOp))
            for body in (body for region in op.regions for body in region.blocks):
                yield from _transfers(body, is_certain and enters, skipping)
            is_certain = is_certain and not skipping.get(op)


class _Finder:
    def __init__(self, kernel: KernelOp) -> None:
        self._kernel, self._integers = kernel, IntegerAnalysis()

    @cached_property
    def _origins(self) -> Origins:
        return Origins(self._kernel)

    @cached_property
    def _shapes(self) -> NearestShapes:
        return NearestShapes(self._kernel, self._origins)

    @cached_property
    def _restrided(self) -> set[SSAValue]:
        setters = (op for op in walk(self._kernel) if isinstance(op, SetStrideOp))
        return {origin for op in setters for origin in self._origins.of(op.tensor)}

    def check(self, op: TransferOp, is_certain: bool) -> Stray | None:
        tile, tensor = op.sides()
        shape, dtype, layout = tensor_spec(tensor)
        if layout is Layout.NZ or dtype.width < 8 or op.paired is not None or not any(shape):
            return None
        window = op.window()
        corner = self._corner(window, row_axis(op.axes) or 0, is_certain)
        sides = zip(corner, window.extents, shape, strict=True)
        if all(0 <= (start or 0) <= (size or _ANY_SIZE) - extent for start, extent, size in sides):
            return None
        valid = [constant_of(size) or 0 for size in self._shapes.before(op, tile) or (0, 0)]
        if min(valid) <= 0 or not self._restrided.isdisjoint(self._origins.of(tensor)):
            return None
        if (axis := _stray_axis(op, corner, valid)) is None:
            return None
        stores = isinstance(op, StoreOp | RemoteStoreOp)
        is_error = is_certain and stores and not self._may_be_idiom(op, corner, valid, axis)
        return Stray(op, leaving(corner, valid, axis, self._name(tensor), shape), is_error)

    def _may_be_idiom(self, op: TransferOp, corner: Sequence[int | None], valid: Sequence[int], axis: int) -> bool:
        """Tell whether the overrun may be a known idiom. A view's strides are unknown here, so 0 is assumed."""
        tensor = op.sides()[1]
        shape, strides = _dense_axes(op)
        if tensor not in self._kernel.body.block.args and axis < len(shape) - 1:
            strides[axis] = 0
        starts, extents = [start or 0 for start in corner], extents_along(op.axes, valid, len(shape))
        fits = axis < len(shape) - 1 or extents[axis] <= prod(shape)
        return fits and is_known_idiom(axis, starts, extents, shape, strides)

    def _name(self, tensor: SSAValue) -> str:
        names = dict(zip(self._kernel.body.block.args, self._kernel.arg_names, strict=True))
        label = next((name.data for value, name in names.items() if value is tensor), from_hint(tensor.name_hint or ""))
        return f"tensor `{label}`" if label else "the tensor"

    def _corner(self, window: Window, rows: int, is_highest: bool) -> list[int | None]:
        """Return the window's highest or lowest start on each axis, or None where constants do not give it.

        Rows that run on are bounded together with the outer axes, whose extremes may come on other trips.
        """
        corner: list[int | None] = []
        for axis, (offset, scale) in enumerate(zip(window.offsets, window.scales, strict=True)):
            if (ends := self._ends(offset)) is None:
                corner.append(None)
            else:
                low, high = ends
                corner.append(scale * (high if high < 0 or (is_highest and axis >= rows) else max(low, 0)))
        return corner

    def _ends(self, offset: Index) -> tuple[int, int] | None:
        """Return the extremes of an offset that is linear in the trips of constant loops, and so attains them."""
        if isinstance(offset, int):
            return offset, offset
        form = self._integers.form(offset)
        for product, _ in form.terms:
            for op in map(self._integers.meaning, product):
                loop = as_loop(op) if isinstance(op, Operation) else None
                if len(product) > 1 or loop is None or not constant_trips(loop):
                    return None
        low, high = self._integers.range(form)
        return (int(low), int(high)) if high - low < inf else None


def _dense_axes(op: TransferOp) -> tuple[list[int], list[int]]:
    shape = [size or _ANY_SIZE for size in tensor_spec(op.sides()[1]).shape]
    return shape, [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _stray_axis(op: TransferOp, corner: Sequence[int | None], valid: Sequence[int]) -> int | None:
    """Return an axis that the window leaves even if unknown offsets are 0, sizes huge and strides dense."""
    shape, strides = _dense_axes(op)
    extents = extents_along(op.axes, valid, len(shape))
    return stray_axis([start or 0 for start in corner], extents, shape, strides, row_axis(op.axes))
