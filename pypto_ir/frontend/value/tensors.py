"""The built-ins of `@pl.jit` and `@pl.jit.host` bodies: scopes, tensors, their views, and windows."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce
from operator import mul

from pypto_ir.frontend import scalars
from pypto_ir.frontend.value.arrays import dense_strides, dtype_from, sizes
from pypto_ir.frontend.value.movement import require_inside
from pypto_ir.frontend.value.orchestration import Orchestrator, Scope
from pypto_ir.frontend.value.ordering import TaskId
from pypto_ir.frontend.value.plan import Memory, View
from pypto_ir.frontend.value.terms import Index, Level, Plane
from pypto_ir.frontend.value.vocabulary import CONTROL, HOST
from pypto_ir.frontend.values import Refusal, Value, describe
from pypto_ir.target import DType

MIN_WINDOW_BYTES = 4096
MAX_WINDOW_BYTES = 1 << 32


@CONTROL("at")
def at(tr: Orchestrator, level: Value, *, name_hint: Value = "", deps: Value = ()) -> Scope:
    if tr.plane is Plane.host:
        raise Refusal("the host cannot open an InCore scope; open it in a @pl.jit function, and dispatch that")
    if level is not Level.CORE_GROUP:
        raise Refusal(f"a scope at {describe(level)} is not supported; pass level=pl.Level.CORE_GROUP")
    if not isinstance(name_hint, str):
        raise Refusal(f"`name_hint` is {describe(name_hint)}; pass a string")
    return Scope(name_hint, [it for it in (deps if isinstance(deps, tuple) else (deps,)) if isinstance(it, TaskId)])


@CONTROL("create_tensor")
def create_tensor(tr: Orchestrator, shape: Value, dtype: Value, *, manual_dep: Value = False) -> View:
    view = tr.allocate("", sizes(shape), dtype_from(dtype))
    view.memory.is_tracked = not tr.truth(manual_dep)
    return view


def _view(value: Value) -> View:
    if not isinstance(value, View):
        raise Refusal(f"a tensor is needed here, not {describe(value)}; pass one")
    return value


@CONTROL("slice")
def slice_of(tr: Orchestrator, input: Value, shape: Value, offsets: Value) -> View:
    view, shape = _view(input), sizes(shape)
    require_inside(offsets, shape, view.shape)
    if len(shape) != len(view.shape) or not all(type(offset) is int for offset in offsets):
        raise Refusal(f"the tensor has {len(view.shape)} axes; give a size and an integer offset for each")
    return replace(view, shape=shape, offset=view.offset + view.dtype.nbytes(sum(map(mul, offsets, view.strides))))


@CONTROL("reshape")
def reshape(tr: Orchestrator, input: Value, shape: Value) -> View:
    view, shape = _view(input), sizes(shape)
    if math.prod(shape) != math.prod(view.shape):
        raise Refusal(f"{list(view.shape)} and {list(shape)} differ in size; keep the number of elements")
    if not view.is_dense:
        raise Refusal("this slice has gaps, so it cannot be reshaped; reshape the whole tensor, and slice that")
    return replace(view, shape=shape, strides=dense_strides(shape))


@CONTROL("cast")
def cast(tr: Orchestrator, input: Value, dtype: Value, mode: Value = "round") -> Value:
    if not isinstance(input, int | float):
        return tr.misplaced("`pl.cast`", (input,))
    wanted = DType.INT64 if dtype is Index.INDEX else dtype_from(dtype)
    tr.stated_kinds[tr.current_call.node] = dtype
    return scalars.convert(tr.builder, input, wanted).known


@CONTROL("const")
def const(tr: Orchestrator, value: Value, dtype: Value) -> Value:
    return cast(tr, value, dtype)


@CONTROL("min")
def least(tr: Orchestrator, lhs: Value, rhs: Value, *more: Value) -> Value:
    return reduce(partial(tr.binary, "min"), (rhs, *more), lhs)


@CONTROL("max")
def greatest(tr: Orchestrator, lhs: Value, rhs: Value, *more: Value) -> Value:
    return reduce(partial(tr.binary, "max"), (rhs, *more), lhs)


@CONTROL("read")
def read(tr: Orchestrator, src: Value, indices: Value) -> None:
    raise Refusal("reading an element outside a kernel is not supported; read it there, or pass a scalar")


@HOST("pld.world_size")
def world_size(tr: Orchestrator) -> int:
    return tr.plan.rank_count


@HOST("pld.alloc_window_buffer")
def alloc_window_buffer(tr: Orchestrator, size: Value = None, *, shape: Value = None, dtype: Value = None) -> Memory:
    if isinstance(size, tuple) or shape is not None:
        size = dtype_from(dtype).nbytes(math.prod(sizes(shape or size)))
    elif dtype is not None:
        raise Refusal("a size counts bytes, and takes no dtype; pass a shape such as [1, 256] with it")
    if type(size) is not int or not 0 < size <= MAX_WINDOW_BYTES:
        raise Refusal(f"the size is {describe(size)}; pass 1 to {MAX_WINDOW_BYTES} bytes, or a shape and a dtype")
    tr.plan.windows.append(Memory("", max(size, MIN_WINDOW_BYTES), None))
    return tr.plan.windows[-1]


@HOST("pld.window")
def window(tr: Orchestrator, buf: Value, shape: Value, *, dtype: Value) -> View:
    if not isinstance(buf, Memory):
        raise Refusal(f"`buf` is {describe(buf)}; pass what pld.alloc_window_buffer gives")
    view = View.of(buf, sizes(shape), dtype_from(dtype))
    if view.nbytes > buf.nbytes:
        cause = f"this view takes {view.nbytes} bytes, but the buffer has {buf.nbytes}"
        raise Refusal(f"{cause}; allocate it with this shape and dtype, since a plain size counts bytes")
    return view
