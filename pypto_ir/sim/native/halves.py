"""Reads fp16 fractals as an fp32 matrix in one pass. NumPy takes three, and has no hardware conversion."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import addressof, c_char
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pypto_ir.sim.native.jit import compile_module, host

RUN = 16
"""The elements in one row of a fractal."""

# For each (fractal down, row within it, fractal across), convert one run. The matrix is written in order.
_TEXT = """
define void @run(ptr %plan, ptr %source, ptr %matrix, ptr %unused, ptr %spare) {
entry:
  %fields = load [6 x i64], ptr %plan
  %downs = extractvalue [6 x i64] %fields, 0
  %rows = extractvalue [6 x i64] %fields, 1
  %acrosses = extractvalue [6 x i64] %fields, 2
  %down.stride = extractvalue [6 x i64] %fields, 3
  %row.stride = extractvalue [6 x i64] %fields, 4
  %across.stride = extractvalue [6 x i64] %fields, 5
  %height = mul i64 %downs, %rows
  br label %row
row:
  %y = phi i64 [0, %entry], [%y.next, %row.end]
  %down = udiv i64 %y, %rows
  %within = urem i64 %y, %rows
  %down.offset = mul i64 %down, %down.stride
  %within.offset = mul i64 %within, %row.stride
  %row.offset = add i64 %down.offset, %within.offset
  %runs.before = mul i64 %y, %acrosses
  br label %run
run:
  %x = phi i64 [0, %row], [%x.next, %run]
  %across.offset = mul i64 %x, %across.stride
  %offset = add i64 %row.offset, %across.offset
  %from = getelementptr i8, ptr %source, i64 %offset
  %halves = load <16 x half>, ptr %from, align 1
  %singles = fpext <16 x half> %halves to <16 x float>
  %place = add i64 %runs.before, %x
  %to = getelementptr <16 x float>, ptr %matrix, i64 %place
  store <16 x float> %singles, ptr %to, align 4
  %x.next = add i64 %x, 1
  %more.runs = icmp ult i64 %x.next, %acrosses
  br i1 %more.runs, label %run, label %row.end
row.end:
  %y.next = add i64 %y, 1
  %more.rows = icmp ult i64 %y.next, %height
  br i1 %more.rows, label %row, label %exit
exit:
  ret void
}
"""


class HalfReader:
    """`runs` is a non-empty array of runs of `RUN` elements, by fractal down, row within it and fractal across."""

    __slots__ = ("_code", "_plan", "_runs", "_shape", "_source")

    def __init__(self, runs: NDArray[np.void], code: Callable[..., None]) -> None:
        downs, rows, acrosses = runs.shape
        self._runs, self._source = runs, runs.ctypes.data  # the array keeps the memory alive
        self._plan = np.array([*runs.shape, *runs.strides], np.int64).tobytes()
        self._shape, self._code = (downs * rows, acrosses * RUN), code

    def __call__(self) -> NDArray[np.float32]:
        matrix = np.empty(self._shape, np.float32)
        self._code(self._plan, self._source, addressof(c_char.from_buffer(matrix)), None, None)  # type: ignore[arg-type]
        return matrix


@cache
def _code() -> Callable[..., None] | None:
    return compile_module(_TEXT, host()).run if host().has_half else None


def half_reader(runs: NDArray[np.void]) -> HalfReader | None:
    """None if the runs have another length, or the host cannot convert fp16."""
    code = _code()
    return HalfReader(runs, code) if code is not None and runs.itemsize == 2 * RUN else None
