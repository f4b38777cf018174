"""The `pld` ops of an InCore kernel, and the forms of the collectives, which the host shares."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from xdsl.dialects import arith

from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system import ranks
from pypto_ir.frontend.value.arrays import tensor_of, window
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.movement import atomic_from, loaded, stored, tensor_from
from pypto_ir.frontend.value.terms import AtomicType
from pypto_ir.frontend.value.vocabulary import HOST, INCORE, CommContext
from pypto_ir.frontend.values import Refusal, Scalar, Value, constant, describe
from pypto_ir.target import DType


def _query(tr: InCoreTranslator, op: type[ranks.RankOp], ctx: Value) -> Scalar:
    if not isinstance(ctx, CommContext):
        raise Refusal(f"`ctx` is {describe(ctx)}; pass pld.get_comm_ctx(a_window)")
    return Scalar(tr.builder.hoisted(op, op), DType.INT32)


@INCORE("pld.rank")
def rank(tr: InCoreTranslator, ctx: Value) -> Value:
    return _query(tr, ranks.RankIdxOp, ctx)


@INCORE("pld.nranks")
def nranks(tr: InCoreTranslator, ctx: Value) -> Value:
    return _query(tr, ranks.RankNumOp, ctx)


def _peer(tr: InCoreTranslator, peer: Value) -> Value:
    if type(peer) is int and not 0 <= peer < tr.rank_count and tr.rank_count > 0:
        raise Refusal(f"there is no rank {peer}; use 0 to {tr.rank_count - 1}")
    remainder = peer.ssa.owner if isinstance(peer, Scalar) else None
    difference = remainder.lhs.owner if isinstance(remainder, arith.RemSIOp) else None
    if not isinstance(difference, arith.SubiOp) or not isinstance(difference.lhs.owner, ranks.RankIdxOp):
        return peer
    # Inside a branch, rank 0 may never reach this op.
    if (constant_of(difference.rhs) or 0) > 0 and tr.rank_count > 2 and tr.builder.block is tr.builder.entry:
        raise Refusal(
            "on rank 0 this peer is negative, since a remainder keeps the sign of its dividend; "
            "write (rank + nranks - 1) % nranks"
        )
    return peer


@INCORE("pld.notify")
def notify(tr: InCoreTranslator, target: Value, peer: Value, offsets: Value, value: Value, *, op: Value) -> None:
    signal = window(target, "target").ssa
    tr.emit(ranks.NotifyOp, signal=signal, peer=_peer(tr, peer), offsets=offsets, value=value, op=op)


@INCORE("pld.wait")
def wait(tr: InCoreTranslator, signal: Value, offsets: Value, expected: Value, *, cmp: Value) -> None:
    tr.emit(ranks.WaitOp, signal=window(signal, "signal").ssa, offsets=offsets, expected=expected, cmp=cmp)


@INCORE("pld.remote_load")
def remote_load(
    tr: InCoreTranslator, target: Value, peer: Value, offsets: Value, shape: Value, valid_shape: Value = None
) -> Value:
    return loaded(tr, window(target, "target"), offsets, shape, valid_shape, peer=_peer(tr, peer))


@INCORE("pld.remote_store")
def remote_store(
    tr: InCoreTranslator,
    src_tile: Value,
    target: Value,
    peer: Value,
    offsets: Value,
    *,
    atomic: Value = AtomicType.None_,
) -> None:
    stored(tr, src_tile, offsets, window(target, "target"), atomic=atomic_from(atomic), peer=_peer(tr, peer))


def _bulk_copy(name: str, op: type[ranks.BulkCopyOp], remote_side: str) -> None:
    @INCORE(name)
    def copy(
        tr: InCoreTranslator,
        dst: Value,
        peer: Value,
        src: Value,
        dst_offsets: Value = None,
        src_offsets: Value = None,
        shape: Value = None,
        *,
        atomic: Value = AtomicType.None_,
        chunk_rows: Value = 0,
        chunk_cols: Value = 0,
        pipeline: Value = False,
    ) -> None:
        """Emit the copy. The chunk options size the device's staging tile, which is not modelled."""
        ends = {"dst": tensor_from(dst, "dst"), "src": tensor_from(src, "src")}
        window(ends[remote_side], remote_side)
        chunks = constant((chunk_rows, chunk_cols), "each chunk size")
        if not all(type(size) is int and size >= bool(constant(pipeline, "`pipeline`")) for size in chunks):
            needs = "pipeline=True needs" if pipeline else "a chunked copy needs"
            raise Refusal(f"{needs} chunk_rows > 0 and chunk_cols > 0; give both, or copy without them")
        if op is ranks.GetOp and atomic is not AtomicType.None_:
            raise Refusal("only a put adds atomically; drop `atomic`")
        box = {"dst_offsets": dst_offsets, "src_offsets": src_offsets, "shape": shape}
        adding = {"atomic": atomic_from(atomic)} if op is ranks.PutOp else {}
        tr.emit(op, None, dst=dst.ssa, src=src.ssa, peer=_peer(tr, peer), **box, **adding)


_bulk_copy("pld.put", ranks.PutOp, "dst")
_bulk_copy("pld.get", ranks.GetOp, "src")

_Form = Callable[..., dict[str, Value]]


def _collective(name: str, op: type[ranks.CollectiveOp]) -> Callable[[_Form], _Form]:
    """Register a collective. The decorated function turns a call's arguments into the op's."""

    def register(form: _Form) -> _Form:
        @wraps(form)
        def call(tr: Any, *args: Value, **keywords: Value) -> Value:
            arguments = form(tr, *args, **keywords)
            for role in ("target", "signal"):
                if arguments.get(role) is not None:
                    window(arguments[role], role)
            if "source" in arguments and tensor_of(arguments["source"]) is None:
                raise Refusal(f"the source is {describe(arguments['source'])}; pass a tensor")
            for role, value in arguments.items():
                if (spec := tensor_of(value)) is not None and spec.strides:
                    raise Refusal(f"the {role} is a slice with gaps; pass whole rows, or give it a window of its own")
            if not isinstance(arguments.get("op", ranks.Reduction.Sum), ranks.Reduction):
                raise Refusal(f"`op` is {describe(arguments['op'])}; pass one such as pld.ReduceOp.Sum")
            tr.collective(op, arguments)
            return arguments.get("target") or arguments["signal"]

        INCORE(name)(call)
        HOST(name)(call)
        return form

    return register


@_collective("pld.barrier", ranks.RankBarrierOp)
def barrier(tr: Any, signal: Value) -> dict[str, Value]:
    return {"signal": signal}


@_collective("pld.allreduce", ranks.AllReduceOp)
def allreduce(
    tr: Any,
    target: Value,
    signal: Value = None,
    *,
    op: Value = ranks.Reduction.Sum,
    mode: Value = "mesh",
    core_num: Value = 1,
) -> dict[str, Value]:
    if mode not in list(ranks.Schedule):
        raise Refusal(f'`mode` is {describe(mode)}; pass "mesh" or "ring"')
    if type(core_num) is not int or core_num < 1:
        raise Refusal(f"`core_num` is {describe(core_num)}; pass a positive integer")
    if isinstance(tr, InCoreTranslator) and core_num != 1:
        raise Refusal("an InCore kernel runs on one core; drop `core_num`, or reduce from the host")
    return {"target": target, "signal": signal, "op": op, "mode": ranks.Schedule(mode), "core_num": core_num}


@_collective("pld.broadcast", ranks.BroadcastOp)
def broadcast(tr: Any, target: Value, signal: Value, *, root: Value) -> dict[str, Value]:
    return {"target": target, "signal": signal, "root": root}


@_collective("pld.allgather", ranks.AllGatherOp)
def allgather(tr: Any, local_data: Value, target: Value, signal: Value) -> dict[str, Value]:
    return {"source": local_data, "target": target, "signal": signal}


@_collective("pld.reduce_scatter", ranks.ReduceScatterOp)
def reduce_scatter(tr: Any, target: Value, signal: Value, *, op: Value = ranks.Reduction.Sum) -> dict[str, Value]:
    return {"target": target, "signal": signal, "op": op}


@_collective("pld.all_to_all", ranks.AllToAllOp)
def all_to_all(tr: Any, input: Value, target: Value, signal: Value) -> dict[str, Value]:
    return {"source": input, "target": target, "signal": signal}
