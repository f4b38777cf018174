"""NumPy's own inner loops, which plans call so that they compute exactly what the semantics would."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from pypto_ir.sim.numerics.deferred import NoPlan


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, which is part of NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


@cache
def _loop(ufunc: np.ufunc, signature: str) -> tuple[int, int]:
    fields = _Ufunc.from_address(id(ufunc))
    if (fields.nin, fields.nout, fields.ntypes) != (ufunc.nin, ufunc.nout, ufunc.ntypes):
        raise NoPlan
    # An integer power may raise, which a loop cannot do without the GIL.
    if signature not in ufunc.types or ufunc is np.power or not fields.functions[place := ufunc.types.index(signature)]:
        raise NoPlan
    return fields.functions[place], (fields.data[place] if fields.data else None) or 0


def inner_loop(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> tuple[int, int]:
    """Return the address of the loop for these inputs and this output, and its last argument."""
    if any(dtype.kind not in "biuf" or dtype.isbuiltin == 2 for dtype in dtypes):
        raise NoPlan
    *inputs, output = (dtype.char for dtype in dtypes)
    return _loop(ufunc, f"{''.join(inputs)}->{output}")
