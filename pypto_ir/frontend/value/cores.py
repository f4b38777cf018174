"""The ops of a kernel that concern its blocks and its two vector cores."""

from __future__ import annotations

from functools import partial

from pypto_ir.dialects.pipe import SyncAllOp, SyncCoreType
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.types import flat_shape
from pypto_ir.frontend.value.incore import InCoreTranslator, Lanes
from pypto_ir.frontend.value.terms import SplitMode
from pypto_ir.frontend.value.vocabulary import INCORE
from pypto_ir.frontend.values import Refusal, Scalar, Value, describe
from pypto_ir.target import DType


def _query(kind: type[data.BlockQueryOp], tr: InCoreTranslator) -> Scalar:
    tr.indices.add(ssa := tr.builder.hoisted(kind, kind))
    return Scalar(ssa, DType.INT64)


INCORE("get_block_idx")(partial(_query, data.BlockIdxOp))
INCORE("get_block_num")(partial(_query, data.BlockNumOp))


@INCORE("get_subblock_idx")
def get_subblock_idx(tr: InCoreTranslator) -> Value:
    return tr.lanes.number


@INCORE("split_aiv")
def split_aiv(tr: InCoreTranslator, n: Value, mode: Value = SplitMode.NONE) -> Lanes:
    if n != 2 or not isinstance(mode, SplitMode):
        raise Refusal("a block has two vector cores; write pl.split_aiv(2, mode=pl.SplitMode.NONE), or another mode")
    return Lanes(mode)


@INCORE("aiv_shard")
def aiv_shard(tr: InCoreTranslator, tile: Value) -> Value:
    if tr.lanes.mode is SplitMode.NONE:
        return tr.as_tile(tile)
    whole, axis = tr.with_rank(tr.as_tile(tile), 2), int(tr.lanes.mode is SplitMode.LEFT_RIGHT)
    shape, offsets = list(flat_shape(whole)), [0, 0]
    if shape[axis] % 2:
        raise Refusal(f"a tile of {shape} has no two equal halves; give it an even size")
    shape[axis] //= 2
    offsets[axis] = shape[axis] * tr.lanes.number
    return tr.apply("slice", whole, tuple(shape), tuple(offsets))


@INCORE("aic_gather")
def aic_gather(tr: InCoreTranslator, tile: Value) -> Value:
    if tr.lanes.mode is not SplitMode.NONE:
        raise Refusal("joining the halves of two vector cores is not supported; store each half, and load the whole")
    return tr.as_tile(tile)


@INCORE("syncall")
def syncall(tr: InCoreTranslator, core_type: Value = "mix") -> None:
    """Emit a barrier of all blocks. It holds both kinds of core, whichever the author names."""
    if core_type not in ("mix", "aiv_only", "aic_only"):
        raise Refusal(f"`core_type` is {describe(core_type)}; pass 'mix', 'aiv_only' or 'aic_only'")
    tr.emit(SyncAllOp, core_type=SyncCoreType.MIX)


@INCORE("fence", "cacheinvalid", "bar_all", "bar_m", "bar_v")
def fence(tr: InCoreTranslator, *_: Value) -> None:
    """Accept a request to order or publish data. The compiler already places what a kernel needs."""
