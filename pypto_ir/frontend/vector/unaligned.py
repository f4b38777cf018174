"""`vf.load`, `vf.store` and the unaligned family."""

from __future__ import annotations

from pypto_ir.dialects.vf import unaligned
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, MaskType, lane_count
from pypto_ir.frontend.binding import create
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Compound, Refusal, Value, constant, describe, has_type
from pypto_ir.frontend.vector.access import (
    UNSTATED_STEP,
    AddressRegister,
    addressed,
    as_pointer,
    cursor_key,
    emit_access,
)
from pypto_ir.frontend.vector.translator import VectorTranslator


class StagingRegister(Compound):
    """A staging register for unaligned accesses. `form` is the call that made it."""

    NOUN = "staging register"


def _staging(tr: VectorTranslator, value: Value) -> int:
    """Give the number that stands for a staging register in the IR."""
    if not isinstance(value, StagingRegister):
        fix = "pass what vf.load_unalign_init or vf.unalign_reg_for_store gives"
        raise Refusal(f"`align_reg` is {describe(value)}; {fix}")
    return tr.staging_numbers.setdefault(value.form, len(tr.staging_numbers))


def _lanes(tile: Value) -> int:
    return lane_count(as_pointer(tile).attribute("dtype"))


@builtin("vf.load_unalign_init", "vf.unalign_reg_for_store")
def staging_register(tr: VectorTranslator, dtype: Value = None) -> Value:
    """Make the register in which the device keeps the partial block between two unaligned accesses."""
    return StagingRegister((tr.frame.caller, tr.current_call.node), ())


def _load(
    tr: VectorTranslator,
    tile: Value,
    stride: Value,
    post_update: Value,
    count: Value,
    dtype: Value,
    staging: int | None,
) -> Value:
    if isinstance(stride, AddressRegister):
        tile, stride, post_update = addressed(tr, tile, stride, False), None, False
    moves = stride is not None or constant(post_update, "`post_update`")
    step = 0 if not moves else count if stride is None else stride
    pointer = addressed(tr, tile, step, moves)
    if moves and stride is None:
        tr.guessed_cursors.add(cursor_key(tr, as_pointer(tile)))
        if tr.counters:
            tr.doubt(UNSTATED_STEP)
    loaded = emit_access(tr, unaligned.LoadUnalignOp, pointer, count=count, dtype=dtype, staging=staging)
    if moves and staging is not None:
        # A load that moves its cursor also refills the staging register for the next.
        create(tr.builder, unaligned.LoadUnalignPreOp, addressed(tr, pointer, step, False).parts[0], staging=staging)
    return loaded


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
    if stride is None and constant(post_update, "`post_update`") and repeat_stride != 0:
        stride = repeat_stride
    return _load(tr, tile, stride, post_update, _lanes(tile) if count is None else count, dtype, None)


@builtin("vf.store")
def store(
    tr: VectorTranslator,
    tile: Value,
    src: Value,
    count: Value = None,
    post_update: Value = False,
    repeat_stride: Value = 0,
) -> Value:
    """Store a register, or `count` elements, to any address. The cursor then moves past them, so stores append.

    With `post_update`, a `repeat_stride` is the step instead.
    """
    count, asked = _lanes(tile) if count is None else count, constant(post_update, "`post_update`")
    # A pointer that changes from trip to trip is a new one each time, with a new cursor.
    moves = asked or not tr.varies_with_loop(tile)
    step = 0 if not moves else repeat_stride if asked and repeat_stride != 0 else count
    return emit_access(tr, unaligned.StoreUnalignOp, addressed(tr, tile, step, moves), src=src, count=count)


@builtin("vf.load_unalign_pre")
def load_unalign_pre(tr: VectorTranslator, align_reg: Value, tile: Value, offset: Value = None) -> None:
    """Prepare `align_reg` for `vf.load_unalign` at `tile`."""
    staging = _staging(tr, align_reg)
    create(tr.builder, unaligned.LoadUnalignPreOp, addressed(tr, tile, offset, False).parts[0], staging=staging)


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
    staging = _staging(tr, align_reg)
    return _load(tr, tile, stride, post_update, _lanes(tile), dtype, staging)


@builtin("vf.store_unalign")
def store_unalign(
    tr: VectorTranslator, tile: Value, src: Value, align_reg: Value, stride: Value = None, post_update: Value = False
) -> None:
    """Store `stride` elements to any address; with `post_update`, the cursor then moves past them.

    A mask is stored as one bit for each lane, and always moves the cursor. Without `stride`, a register is stored as
    by `vf.squeeze_store_unalign`.
    """
    staging = _staging(tr, align_reg)
    if has_type(src, MaskType):
        dtype = as_pointer(tile).attribute("dtype")
        nbytes = REGISTER_BYTES // unaligned.mask_lane_bytes(dtype) // 8
        pointer = addressed(tr, tile, nbytes * _lanes(tile) // REGISTER_BYTES, True)
        emit_access(tr, unaligned.StoreMaskUnalignOp, pointer, src=src, staging=staging)
    elif stride is None:
        emit_access(tr, unaligned.StoreSqueezedOp, as_pointer(tile), src=src, staging=staging)
    elif isinstance(stride, AddressRegister):
        tr.doubt("no source says how many elements a store with an address register writes; pass their number")
        pointer = addressed(tr, tile, stride, False)
        emit_access(tr, unaligned.StoreUnalignOp, pointer, src=src, count=_lanes(tile), staging=staging)
    else:
        pointer = addressed(tr, tile, stride if constant(post_update, "`post_update`") else 0, post_update)
        emit_access(tr, unaligned.StoreUnalignOp, pointer, src=src, count=stride, staging=staging)


@builtin("vf.squeeze_store_unalign")
def squeeze_store_unalign(tr: VectorTranslator, tile: Value, src: Value, align_reg: Value) -> None:
    """Append what the last `vf.squeeze` with STORE_REG kept to what was stored since `vf.clear_spr`."""
    store_unalign(tr, tile, src, align_reg)


@builtin("vf.store_unalign_post", "vf.squeeze_store_unalign_post")
def store_unalign_post(
    tr: VectorTranslator, tile: Value, align_reg: Value, stride: Value = None, post_update: Value = False
) -> None:
    """End a run of unaligned stores. With `post_update`, the cursor then moves on by `stride` elements."""
    create(tr.builder, unaligned.StoreUnalignPostOp, staging=_staging(tr, align_reg))
    addressed(tr, tile, stride, post_update)
