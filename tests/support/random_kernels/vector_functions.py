"""The vector functions that random kernels call."""

from support.random_kernels.control import SIDE

import pypto_ir.language as pl
from pypto_ir.language import Vf as vf

LANES = 64
REGISTERS = SIDE * SIDE // LANES
"""How many registers fill a tile."""


@pl.vector_function
def subtract(out, lhs, rhs, count):
    every = vf.create_mask(dtype=pl.DT_FP32)
    for at in pl.range(0, count, LANES):
        vf.store_align(out + at, vf.sub(vf.load_align(lhs, at), vf.load_align(rhs, at), every), every)


VECTOR_FUNCTIONS = {"subtract": subtract}
