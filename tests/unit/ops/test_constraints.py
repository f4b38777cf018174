"""Ops whose family's own tests leave out what they refuse."""

import numpy as np
import pytest
from support.kernels import refused, tile
from support.sources import define

import pypto_ir.language as pl

KERNEL = """
@pl.jit(auto_sync=True)
def kernel(x: pl.Tensor[[16, 64], pl.DT_FP32], packed: pl.Ptr[pl.DT_FP4E2M1]):
    with pl.section_{core}():
        single, half = tile([16, 64], pl.DT_FP32, 0), tile([16, 64], pl.DT_FP16, 1)
        byte, long = tile([16, 64], pl.DT_INT8, 2), tile([16, 64], pl.DT_INT64, 3)
        eighth = tile([16, 64], pl.DT_FP8E4M3FN, 4)
        left, right = tile([16, 16], pl.DT_FP16, 0, Space.Left), tile([16, 16], pl.DT_FP16, 0, Space.Right)
        acc, counts = tile([16, 16], pl.DT_FP32, 0, Space.Acc), tile([16, 16], pl.DT_INT32, 1, Space.Acc)
        pl.{call}
"""
MIXED = ["add", "sub", "div", "maximum", "minimum", "sub_relu", "fused_mul_add_relu", "partmax", "partmin", "row_max"]
EXPANSIONS = ["add", "sub", "mul", "div", "max", "min"]


def refuses(core, call, message):
    kernel = define(KERNEL.format(core=core, call=call), tile=tile, Space=pl.MemorySpace)["kernel"]
    refused(kernel, np.zeros((16, 64), np.float32), np.zeros(8, np.uint8), match=message)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *((f"{name}(single, half, single)", "dtypes differ") for name in MIXED),
        *((f"expand_{name}(long, long, long)", "no int64 form") for name in EXPANSIONS),
        *((f"{name}_relu_cast(half, byte, byte, target_type=half.dtype)", "no int8 form") for name in ("add", "sub")),
        ("relu(byte, byte)", "no int8 form"),
        ("addc(byte, byte, byte, byte)", "no int8 form"),
        ("row_expand(single, half)", "dtypes differ"),
        ("expands(eighth, 0)", "`out` cannot be fp8e4m3fn"),
        ("getval(eighth, 0)", "no scalar form"),
        ("setval(acc, 0, 1)", "is in Acc"),
        ("insert(single, single, [16, 0])", "offset 16 is outside a 16x64 tile"),
        ("set_validshape(single, [17, 64])", "valid size 17 does not fit"),
        ("set_stride(x, [1])", "takes two numbers"),
        ("addptr(packed, 1)", "cannot move by elements"),
    ],
)
def test_on_a_vector_core(call, message):
    refuses("vector", call, message)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("matmul(acc, right, left)", "`lhs_tile` is in Right"),
        ("matmul(counts, left, right)", "cannot accumulate in int32"),
        ("matmul_acc(acc, counts, left, right)", "dtypes differ"),
        ("matmul_mx_acc(acc, acc, left, right, left, right)", "`lhs_tile` cannot be fp16"),
    ],
)
def test_on_the_cube_core(call, message):
    refuses("cube", call, message)
