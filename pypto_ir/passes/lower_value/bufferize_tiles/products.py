"""Lowers the matrix products.

The cube unit lays out Left and Acc by the number of rows that it multiplies. So a product always runs over all the
declared rows, and the valid rows only say which of them count. An accumulator then has one layout, however it is
narrowed, merged or added to.
"""

from __future__ import annotations

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import folded
from pypto_ir.dialects.tile import matmul
from pypto_ir.dialects.value.compute import MatmulOp
from pypto_ir.dialects.value.types import value_spec
from pypto_ir.passes.lower_value.bufferize_tiles.buffers import Buffers, lowers, shape_of
from pypto_ir.passes.lower_value.bufferize_tiles.movement import result_tile
from pypto_ir.target import Space


@lowers(MatmulOp)
def _product(b: Buffers, op: MatmulOp) -> SSAValue:
    lhs, rhs, (shape, dtype, _) = b.of.get(op.lhs, op.lhs), b.of.get(op.rhs, op.rhs), value_spec(op.result)
    (rows, left), (right, cols) = b.valid_of(lhs), b.valid_of(rhs)
    rows = rows if op.rows is None else folded(op.rows)
    depth = left if right in (left, shape_of(lhs)[1]) else b.min(left, right)
    total = None if op.acc is None else b.whole(op.acc)
    out = result_tile(b, op.result, (shape[0], cols)) if total is None else b.with_valid(total, (shape[0], cols))
    with b.unless_empty(rows, cols):
        operands = {
            "dst_tile": out,
            "lhs_tile": b.fed(lhs, Space.Left, (shape[0], depth)),
            "rhs_tile": b.fed(rhs, Space.Right, (depth, cols)),
        }
        if op.bias is not None:
            bias = b.of.get(op.bias, op.bias)
            operands["bias_tile"] = b.fed(bias, Space.Bias, b.valid_of(bias))
        starting, adding = (b.anchor, b.anchor) if op.starts is None else b.branch(op.starts)
        if total is None or op.starts is not None:
            with b.before(starting):
                b.emit(matmul.MatmulOp, None, **operands)
        if total is not None:
            with b.before(adding), b.unless_empty(depth):
                if op.rows is not None and dtype.is_float():  # zero times an infinity is not zero
                    b.emit(matmul.MatmulAccRowsOp, None, acc_tile=out, rows=rows, **operands)
                else:
                    b.emit(matmul.MatmulAccOp, None, acc_tile=out, **operands)
    if total is None:
        return b.with_valid(out, (rows, cols))

    def size_after(new: Index, old: Index) -> Index:
        if new == old or total in b.blanks:
            return new
        return old if op.starts is None else b.select(op.starts, new, old)

    valid = tuple(map(size_after, (rows, cols), b.valid_of(total)))
    return b.view(total, valid=valid) if total in b.blanks else b.with_valid(total, valid)
