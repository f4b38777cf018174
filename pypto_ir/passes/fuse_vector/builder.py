"""Builds the body of a vector function, sharing its constants, masks and scalar arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_ir.dialects.canonicalization.arithmetic import fold_binary, integer_constant
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.system.control import ForOp, YieldOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.dialects.vf.function import parameter_type
from pypto_ir.dialects.vf.masks import CreateMaskOp, UpdateMaskOp
from pypto_ir.dialects.vf.memory import AddPointerOp
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, RegisterOp
from pypto_ir.passes.fuse_vector.tiles import Place, Size, Tile, Unfusable
from pypto_ir.target import DType

_MASK_DTYPES = {1: DType.UINT8, 2: DType.FP16, 4: DType.FP32}


@dataclass
class Scope:
    """A block, and the values that it already has. A loop joins its block last, so its body can still add to that."""

    block: Block
    values: dict[Hashable, SSAValue] = field(default_factory=dict)


class Builder:
    def __init__(self, origin: Operation) -> None:
        self.origin = origin
        """The tile op whose location new ops take."""
        self.top = Scope(Block())
        self.inputs: list[SSAValue] = []
        """The operands of the call."""
        self.tiles: dict[Place, Tile] = {}
        """The tile that is passed for each place."""
        self.sizes: dict[SSAValue, Size] = {}
        """The arguments that are numbers of rows or columns."""

    def start_phase(self) -> None:
        """Let go of the registers and masks of the phase before."""
        kept = (arith.ConstantOp, arith.SignlessIntegerBinaryOperation, CreateMaskOp)
        self.top.values = {key: it for key, it in self.top.values.items() if isinstance(it.owner, kept)}

    def emit(self, scope: Scope, op: Operation) -> Operation:
        if isinstance(op, RegisterOp) and any(op.violations()):
            raise Unfusable(self.origin)
        scope.block.add_op(located(op, self.origin))
        return op

    def value(self, scope: Scope, op: Operation) -> SSAValue:
        return self.emit(scope, op).results[0]

    def shared(self, scope: Scope, key: Hashable, make: Callable[[], Operation]) -> SSAValue:
        if key not in scope.values:
            scope.values[key] = self.value(scope, make())
        return scope.values[key]

    def argument(self, value: SSAValue) -> SSAValue:
        if value not in self.inputs:
            self.top.block.insert_arg(parameter_type(value), len(self.inputs)).name_hint = value.name_hint
            self.inputs.append(value)
        return self.top.block.args[self.inputs.index(value)]

    def index(self, value: Index) -> SSAValue:
        return self.scalar(value) if isinstance(value, int) else value

    def scalar(self, value: SSAValue | float) -> SSAValue:
        """Return a number, or a scalar of the kernel, as a value of the function."""
        if isinstance(value, SSAValue):
            made = value.owner
            return (
                self.shared(self.top, value, made.clone) if isinstance(made, arith.ConstantOp) else self.argument(value)
            )
        if isinstance(value, int):
            return self.shared(self.top, (INDEX, value), lambda: integer_constant(value))
        return self.shared(self.top, (f32, value), lambda: arith.ConstantOp(FloatAttr(value, f32)))

    def size(self, size: Size) -> Index:
        """Return a size within its bounds, from which automatic sync bounds the accesses."""
        if isinstance(size.value, int):
            return size.value
        self.sizes.setdefault(argument := self.argument(size.value), size)
        return self.clamp(self.top, argument, size.most)

    def pointer(self, scope: Scope, tile: Tile, offset: Index) -> SSAValue:
        base = self.argument(self.tiles.setdefault(tile.place, tile).value)
        return base if offset == 0 else self.shared(scope, (base, offset), lambda: AddPointerOp(base, offset))

    def binary(
        self, scope: Scope, kind: type[arith.SignlessIntegerBinaryOperation], left: Index, right: Index
    ) -> Index:
        if (known := fold_binary(kind, left, right)) is not None:
            return known
        return self.shared(scope, (kind, left, right), lambda: kind(self.index(left), self.index(right)))

    def clamp(self, scope: Scope, value: Index, most: int) -> Index:
        return self.binary(scope, arith.MinSIOp, self.binary(scope, arith.MaxSIOp, value, 0), most)

    def mask(self, scope: Scope, count: Index, width: int) -> SSAValue:
        """Return the mask of the first `count` lanes of `width` bytes."""
        dtype = _MASK_DTYPES[width]
        if count == REGISTER_BYTES // width:
            return self.shared(self.top, dtype, lambda: CreateMaskOp(dtype=dtype))
        home = self.top if isinstance(count, int) else scope
        return self.shared(home, (count, dtype), lambda: UpdateMaskOp(count, dtype))

    def loop(
        self,
        scope: Scope,
        bounds: tuple[Index, Index, int],
        inits: Sequence[SSAValue],
        body: Callable[[Scope, Index, Sequence[SSAValue]], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """Run `body(scope, counter, carried)` over `range(*bounds)`, and return the last carried values."""
        start, stop, step = bounds
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            return body(scope, start, inits) if start < stop else inits
        inner = Scope(Block(arg_types=[INDEX, *(it.type for it in inits)]))
        self.emit(inner, YieldOp(*body(inner, inner.block.args[0], inner.block.args[1:])))
        op = ForOp(self.index(start), self.index(stop), self.index(step), inits, Region(inner.block))
        return self.emit(scope, op).results
