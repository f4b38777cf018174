"""`vf.load`, `vf.store` and the unaligned family. Staging registers exist only here, not in the IR."""

from __future__ import annotations

from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.vf import unaligned
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, MaskType, lane_count
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Compound, Refusal, Value, constant, describe, has_type
from pypto_ir.frontend.vector.access import AddressRegister, addressed, as_pointer, emit_access
from pypto_ir.frontend.vector.translator import VectorTranslator


class StagingRegister(Compound):
    """`form` is the call that made it."""

    NOUN = "staging register"


def _staging(value: Value) -> StagingRegister:
    if not isinstance(value, StagingRegister):
        mend = "pass what vf.load_unalign_init or vf.unalign_reg_for_store gives"
        raise Refusal(f"`align_reg` is {describe(value)}; {mend}")
    return value


def _lanes(tile: Value) -> int:
    return lane_count(as_pointer(tile).attribute("dtype"))


def _step(post_update: Value, repeat_stride: Value, count: Value) -> Value:
    return 0 if not constant(post_update, "`post_update`") else count if repeat_stride == 0 else repeat_stride


@builtin("vf.load_unalign_init", "vf.unalign_reg_for_store")
def staging_register(tr: VectorTranslator, dtype: Value = None) -> Value:
    """The register in which the device keeps the partial block between two unaligned accesses."""
    return StagingRegister((tr.frame.caller, tr.current_call.node), ())


@builtin("vf.load")
def load(
    tr: VectorTranslator,
    tile: Value,
    stride: Value = None,
    post_update: Value = False,
    repeat_stride: Value = 0,
    count: Value = None,
    dtype: Value = None,
) -> Value:
    """Load a register, or `count` elements, from any address. With a stride, the cursor then moves on by it.

    `post_update` alone steps by `repeat_stride`, or `count`.
    """
    count = _lanes(tile) if count is None else count
    step = _step(post_update, repeat_stride, count) if stride is None else stride
    pointer = addressed(tr, tile, step, post_update or stride is not None)
    return emit_access(tr, unaligned.LoadUnalignOp, pointer, count=count, dtype=dtype)


@builtin("vf.store")
def store(
    tr: VectorTranslator,
    tile: Value,
    src: Value,
    count: Value = None,
    post_update: Value = False,
    repeat_stride: Value = 0,
) -> Value:
    """Store a register, or `count` elements, to any address. `post_update` steps by `repeat_stride`, or `count`."""
    count = _lanes(tile) if count is None else count
    step = _step(post_update, repeat_stride, count)
    return emit_access(tr, unaligned.StoreUnalignOp, addressed(tr, tile, step, post_update), src=src, count=count)


@builtin("vf.load_unalign_pre")
def load_unalign_pre(tr: VectorTranslator, align_reg: Value, tile: Value, offset: Value = None) -> None:
    """Prepare `align_reg` for `vf.load_unalign` at `tile`."""
    _staging(align_reg)
    addressed(tr, tile, offset, False)


@builtin("vf.load_unalign")
def load_unalign(
    tr: VectorTranslator,
    align_reg: Value,
    tile: Value,
    stride: Value = None,
    post_update: Value = False,
    dtype: Value = None,
) -> Value:
    """Load a register from any address. `stride` moves the cursor on in elements, and `post_update` by a register."""
    if isinstance(tile, StagingRegister):  # the reference gives both orders
        align_reg, tile = tile, align_reg
    _staging(align_reg)
    return load(tr, tile, stride, post_update, dtype=dtype)


def _await_flush(tr: VectorTranslator, align_reg: Value) -> None:
    last = tr.builder.block.last_op
    assert last is not None
    tr.unflushed[_staging(align_reg).form] = source_of(last)


@builtin("vf.store_unalign")
def store_unalign(
    tr: VectorTranslator, tile: Value, src: Value, align_reg: Value, stride: Value = None, post_update: Value = False
) -> None:
    """Store `stride` elements to any address; with `post_update`, the cursor then moves past them.

    A mask is stored as one bit for each lane, and always moves the cursor. Without `stride`, a register is stored as
    by `vf.squeeze_store_unalign`.
    """
    if has_type(src, MaskType):
        dtype = as_pointer(tile).attribute("dtype")
        nbytes = REGISTER_BYTES // unaligned.mask_lane_bytes(dtype) // 8
        pointer = addressed(tr, tile, nbytes * _lanes(tile) // REGISTER_BYTES, True)
        emit_access(tr, unaligned.StoreMaskUnalignOp, pointer, src=src)
    elif stride is None:
        emit_access(tr, unaligned.StoreSqueezedOp, as_pointer(tile), src=src)
    elif isinstance(stride, AddressRegister):
        store(tr, addressed(tr, tile, stride, False), src)
    else:
        store(tr, tile, src, stride, post_update)
    _await_flush(tr, align_reg)


@builtin("vf.squeeze_store_unalign")
def squeeze_store_unalign(tr: VectorTranslator, tile: Value, src: Value, align_reg: Value) -> None:
    """Append what the last `vf.squeeze` with STORE_REG kept to what was stored since `vf.clear_spr`."""
    store_unalign(tr, tile, src, align_reg)


@builtin("vf.store_unalign_post", "vf.squeeze_store_unalign_post")
def store_unalign_post(
    tr: VectorTranslator, tile: Value, align_reg: Value, stride: Value = None, post_update: Value = False
) -> None:
    """End a run of unaligned stores. With `post_update`, the cursor then moves on by `stride` elements."""
    tr.unflushed.pop(_staging(align_reg).form, None)
    addressed(tr, tile, stride, post_update)
