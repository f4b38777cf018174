"""Semantics of `dialects.system.memory`."""

from collections.abc import Iterator, Sequence
from functools import cache
from operator import mul
from typing import Any

import numpy as np

from pypto_ir.dialects.system import memory
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.sim.numerics import Array, numpy_dtype, stored_scalar
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import TensorView, TileView
from pypto_ir.target import DType, Space

_LABEL = "a struct"
_layout = cache(memory.struct_layout)
Cells = Sequence[list[Any]]


def _locate(machine: Machine, op: memory.SsbufOp, offset: int) -> tuple[Buffer, Region]:
    buffer, size = machine.buffer(Space.SSBuf), _layout(op.layout).size
    if not 0 <= offset <= len(buffer.data) - size:
        cause = f"a struct of {size} bytes at offset {offset} reaches outside SSBUF"
        raise Fault("out-of-bounds", f"{cause}; keep it within the {len(buffer.data)} bytes that this kernel has")
    if offset % memory.WORD_BYTES:
        raise Fault("invalid", f"SSBUF is copied in words, and the offset is {offset}; use a multiple of 4")
    return buffer, Region(offset, size)


def _fields(
    op: memory.SsbufOp, buffer: Buffer, offset: int, position: int, cells: Cells
) -> Iterator[tuple[DType, Array, list[Any], slice]]:
    """Each field's dtype, its elements in SSBUF, and its part of its cells."""
    for (dtype, length, start), values in zip(_layout(op.layout).fields, cells, strict=True):
        count = len(values) // length
        if not 0 <= position < count:
            raise Fault("out-of-bounds", f"position {position} is outside {count} structs; keep it in 0..{count - 1}")
        elements: Array = np.ndarray(length, numpy_dtype(dtype), buffer.data, offset + start)
        yield dtype, elements, values, slice(position * length, (position + 1) * length)


@implements(memory.SsbufLoadOp)
def ssbuf_load(machine: Machine, op: memory.SsbufLoadOp, offset: int, position: int, cells: Cells) -> None:
    buffer, region = _locate(machine, op, offset)
    machine.reading(buffer, region, _LABEL)
    machine.data_cache.read(op, buffer, region, _LABEL)
    for dtype, elements, values, part in _fields(op, buffer, offset, position, cells):
        values[part] = elements.astype(np.float64 if dtype.is_float() else np.int64).tolist()


@implements(memory.SsbufStoreOp)
def ssbuf_store(machine: Machine, op: memory.SsbufStoreOp, offset: int, position: int, cells: Cells) -> None:
    buffer, region = _locate(machine, op, offset)
    machine.writing(buffer, region, _LABEL)
    for dtype, elements, values, part in _fields(op, buffer, offset, position, cells):
        elements[:] = [stored_scalar(value, dtype) for value in values[part]]
    machine.data_cache.wrote(buffer, region)


@implements(memory.DcciOp)
def dcci(machine: Machine, op: memory.DcciOp, target: TileView | TensorView, offset: Sequence[int]) -> None:
    # Only GM is modelled as cached. Since `dst` is barely documented, every choice of it counts.
    if op.cache_line is memory.CacheLine.ENTIRE_DATA_CACHE:
        machine.clean_cache(None, None)
        machine.data_cache.forget()
    elif isinstance(target, TensorView):
        element = offset[0] if len(offset) == 1 else sum(map(mul, offset, target.strides))
        byte = target.offset + element * target.dtype.width // 8
        machine.clean_cache(target.buffer, Region(byte, 1))
        machine.data_cache.forget(target.buffer, byte)
