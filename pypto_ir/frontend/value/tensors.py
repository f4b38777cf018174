"""The built-ins of `@pl.jit` and `@pl.jit.host` bodies for tensors, their views, and windows."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from pypto_ir.dialects.value import tasks
from pypto_ir.dialects.value.types import ViewSpec, ViewType, dense_strides, view_spec
from pypto_ir.frontend import scalars
from pypto_ir.frontend.value.arrays import dtype_from, require_inside, shown, sizes
from pypto_ir.frontend.value.orchestration import Orchestrator
from pypto_ir.frontend.value.vocabulary import CONTROL, HOST, scalar_dtype
from pypto_ir.frontend.values import Refusal, Scalar, Value, constant, describe, has_type, is_constant
from pypto_ir.target import DType

MIN_WINDOW_BYTES = 4096
MAX_WINDOW_BYTES = 1 << 32


@CONTROL("create_tensor")
def create_tensor(
    tr: Orchestrator, shape: Value, dtype: Value, *, manual_dep: Value = False, init_value: Value = None
) -> SSAValue:
    like = ViewSpec((), dtype_from(dtype))
    return tr.viewed(tasks.CreateOp, like, shape, fill=init_value, untracked=manual_dep)


def _spec(value: Value) -> ViewSpec:
    if not has_type(value, ViewType):
        raise Refusal(f"a tensor is needed here, not {describe(value)}; pass one")
    return view_spec(value)


@CONTROL("slice")
def slice_of(tr: Orchestrator, input: Value, shape: Value, offsets: Value, valid_shape: Value = None) -> SSAValue:
    spec, shape = _spec(input), valid_shape or shape
    if not isinstance(shape, tuple) or len(shape) != len(spec.shape):
        raise Refusal(f"the tensor has {len(spec.shape)} axes; give a size and an integer offset for each")
    require_inside(offsets, shape, spec.shape)
    outer = next((axis for axis, size in enumerate(shape) if size != 1), len(shape))
    whole = tr.shape_of(input)
    if not spec.strides and shape[outer + 1 :] != whole[outer + 1 :]:
        inner = sizes(whole[1:], "each inner size of a tensor that is sliced with gaps")
        spec = spec._replace(strides=dense_strides((1, *inner)))
    return tr.viewed(tasks.SubviewOp, spec, shape, source=input, offsets=offsets)


@CONTROL("reshape")
def reshape(tr: Orchestrator, input: Value, shape: Value) -> SSAValue:
    spec = _spec(input)
    if is_constant(shape) and None not in spec.shape and math.prod(sizes(shape)) != math.prod(filter(None, spec.shape)):
        raise Refusal(f"{shown(spec.shape)} and {list(shape)} differ in size; keep the number of elements")
    if spec.strides:
        # Axes of size 1 come and go without moving anything.
        long = [(size, stride) for size, stride in zip(spec.shape, spec.strides, strict=True) if size != 1]
        if [size for size, _ in long] != [size for size in shape if size != 1]:
            raise Refusal("this slice has gaps, so it cannot be reshaped; reshape the whole tensor, and slice that")
        steps = iter(stride for _, stride in long)
        spec = spec._replace(strides=tuple(1 if size == 1 else next(steps) for size in shape))
    return tr.viewed(tasks.ViewAsOp, spec, shape, source=input)


@CONTROL("assemble")
def assemble(tr: Orchestrator, target: Value, source: Value, offsets: Value) -> Value:
    if _spec(source).dtype is not _spec(target).dtype:
        raise Refusal("the tensors differ in their dtype; cast in a kernel")
    box = (*[1] * (len(_spec(target).shape) - len(_spec(source).shape)), *tr.shape_of(source))
    tr.emit(tasks.CopyOp, source=source, target=slice_of(tr, target, box, offsets))
    return target


@CONTROL("cast")
def cast(tr: Orchestrator, input: Value, dtype: Value, mode: Value = "round") -> Value:
    if not scalars.is_number(input):
        return tr.misplaced("`pl.cast`", (input,))
    result = scalars.convert(tr.builder, input, scalar_dtype(dtype))
    return constant(result) if is_constant(result) else result


def _position(tensor: Value, indices: Value) -> Value:
    require_inside(position := indices if isinstance(indices, tuple) else (indices,), (), _spec(tensor).shape)
    return position


@CONTROL("read")
def read(tr: Orchestrator, src: Value, indices: Value) -> Value:
    element = tr.emit(tasks.GetOp, source=src, position=_position(src, indices)).result
    dtype = view_spec(src).dtype
    return tr.truth(scalars.wrap_result(element)) if dtype is DType.BOOL else Scalar(element, dtype)


@CONTROL("write")
def write(tr: Orchestrator, dst: Value, indices: Value, value: Value) -> Value:
    element = scalars.convert(tr.builder, value, _spec(dst).dtype)
    tr.emit(tasks.SetOp, target=dst, position=_position(dst, indices), element=element)
    return dst


@HOST("pld.world_size")
def world_size(tr: Orchestrator) -> int:
    return tr.unit.rank_count


@HOST("pld.alloc_window_buffer")
def alloc_window_buffer(tr: Orchestrator, size: Value = None, *, shape: Value = None, dtype: Value = None) -> SSAValue:
    if isinstance(size, tuple) or shape is not None:
        size = dtype_from(dtype).nbytes(math.prod(sizes(shape or size)))
    elif dtype is not None:
        raise Refusal("a size counts bytes, and takes no dtype; pass a shape such as [1, 256] with it")
    if type(size) is not int or not 0 < size <= MAX_WINDOW_BYTES:
        raise Refusal(f"the size is {describe(size)}; pass 1 to {MAX_WINDOW_BYTES} bytes, or a shape and a dtype")
    return tr.viewed(tasks.CreateOp, ViewSpec((), DType.UINT8, is_window=True), (max(size, MIN_WINDOW_BYTES),))


@HOST("pld.window")
def window(tr: Orchestrator, buf: Value, shape: Value, *, dtype: Value) -> SSAValue:
    if not has_type(buf, ViewType) or not view_spec(buf).is_window or not isinstance(buf.owner, tasks.CreateOp):
        raise Refusal(f"`buf` is {describe(buf)}; pass what pld.alloc_window_buffer gives")
    needs, (has,) = dtype_from(dtype).nbytes(math.prod(sizes(shape))), sizes(view_spec(buf).shape)
    if needs > has:
        cause = f"this view takes {needs} bytes, but the buffer has {has}"
        raise Refusal(f"{cause}; allocate it with this shape and dtype, since a plain size counts bytes")
    return tr.viewed(tasks.ViewAsOp, ViewSpec((), dtype, is_window=True), shape, source=buf)
