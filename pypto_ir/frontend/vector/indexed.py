"""`vf.gather` and `vf.scatter`."""

from __future__ import annotations

from pypto_ir.dialects.vf import indexed
from pypto_ir.dialects.vf.modes import DataCopyMode
from pypto_ir.frontend.binding import create_from
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Refusal, Value, describe
from pypto_ir.frontend.vector.access import as_pointer, emit_access, mask_or_all
from pypto_ir.frontend.vector.translator import Pointer, VectorTranslator


@builtin("vf.gather")
def gather(
    tr: VectorTranslator,
    src: Value,
    index: Value,
    preg: Value = None,
    data_copy_mode: Value = None,
    dtype: Value = None,
) -> Value:
    """Gather a tile's elements, its 32-byte blocks (DATA_BLOCK_LOAD, by byte offsets), or a register's lanes."""
    if data_copy_mode is not None and not isinstance(data_copy_mode, DataCopyMode):
        raise Refusal(f"`data_copy_mode` is {describe(data_copy_mode)}; pass DataCopyMode's NORM or DATA_BLOCK_LOAD")
    blocks = data_copy_mode not in (None, DataCopyMode.NORM)
    if isinstance(src, Pointer):
        op = indexed.GatherBlocksOp if blocks else indexed.GatherOp
        gathered = emit_access(tr, op, src, index=index, preg=mask_or_all(tr, preg))
    elif blocks or preg is not None:
        raise Refusal("a gather from a register has no mask and no blocks; pass (src, index)")
    else:
        gathered = create_from(tr.builder, indexed.GatherLanesOp, src=src, index=index).result
    call = tr.current_call._replace(args=(gathered, dtype), kwargs={})
    return gathered if dtype is None else tr.call_named("vf.bit_cast", call)


@builtin("vf.scatter")
def scatter(tr: VectorTranslator, tile: Value, src: Value, index: Value, preg: Value = None) -> Value:
    """Store each active lane of `src` to element `index` of `tile`. Of 8-bit lanes, the even ones are stored."""
    return emit_access(tr, indexed.ScatterOp, as_pointer(tile), src=src, index=index, preg=mask_or_all(tr, preg))
