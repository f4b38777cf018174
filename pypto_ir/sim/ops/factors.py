"""Reads the factors of a matmul, in native code once a process has read enough of them to pay for loading LLVM."""

import sys

from pypto_ir.sim.numerics import Array, widen
from pypto_ir.sim.views import Area
from pypto_ir.target import DType

_FP16 = DType.FP16  # an enum's attribute is slow to look up


class _Allowance:
    elements = 1 << 26
    """NumPy loses about as long on this many as LLVM takes to load."""


def read_factor(area: Area) -> Array:
    """As `widen(area.read())`, but a signalling NaN may become a quiet one, as it would in the product."""
    if area.dtype is not _FP16 or (runs := area.runs) is None:
        return widen(area.read(), area.dtype)
    if area.reader is None and (_Allowance.elements <= 0 or "llvmlite.binding" in sys.modules):
        from pypto_ir.sim.native.halves import half_reader  # loads LLVM

        area.reader = half_reader(runs)
    if area.reader is None:
        _Allowance.elements -= runs.nbytes // 2
        return widen(area.read(), _FP16)
    area.announce_read()
    return area.reader().T if area.transposed else area.reader()
