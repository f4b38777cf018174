"""What the device demands of elementwise ops and casts, each fault beside its nearest right neighbour."""

import re

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, matrix, refused
from support.sources import define
from support.tile_calls import call

import pypto_ir
import pypto_ir.language as pl

F16, F32, I8, U8, I16, I32, I64 = np.float16, np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64


def make(rows, cols, dtype="FP32", addr=None, layout=None, valid=None):
    kind = pl.TileType([rows, cols], getattr(pl, f"DT_{dtype}"), Space.Vec, valid_shape=valid, layout=layout)
    return pl.make_tile(kind, addr=addr)


def kernel_of(lines, arch="a5"):
    body = "".join(f"    {line}\n" for line in lines.split("; "))
    head = f"@pl.jit(auto_sync=True, arch={arch!r})\ndef kernel(x: matrix(pl.DT_FP32)):\n  with pl.section_vector():\n"
    return define(head + body, matrix=matrix, make=make, masked=masked)["kernel"]


def verdict(lines, arch="a5"):
    """The findings of a launch as text, but for reads of tiles that the short kernels leave unwritten."""
    try:
        findings = kernel_of(lines, arch)(np.zeros((8, 64), F32)).findings
    except pypto_ir.KernelError as error:
        findings = error.findings
    return "\n".join(f"{it.severity} {it.kind}: {it.message}" for it in findings if it.kind != "uninitialised")


@pl.vector_function
def masked(out):
    pl.vf.store_align(out, pl.vf.full(1.0, pl.vf.get_mask_spr()), pl.vf.create_mask())


@pytest.mark.parametrize(
    ("source", "result", "values", "expected"),
    [
        (F16, I8, [127, 200, -129], [127, -56, 127]),
        (F16, U8, [255, 257], [255, 1]),
        (F16, I16, [32752, 40000], [32752, 40000 - 65536]),
        (F32, I16, [32767, 40000], [32767, 40000 - 65536]),
        (I32, I16, [-5, 65537], [-5, 1]),
        (I64, I32, [-5, 2**32 + 5], [-5, 5]),
        (F32, I32, [3e9, -3e9], [2**31 - 1, -(2**31)]),
        (I32, np.uint16, [-1, 70000], [0, 65535]),
        (I16, U8, [-1, 300], [0, 255]),
        (F32, F16, [65504, -1e30, np.inf], [65504, -65504, 65504]),
        (ml_dtypes.bfloat16, F16, [1e30, 2], [65504, 2]),
        (F16, F32, [np.inf, -65504], [np.inf, -65504]),
    ],
)
def test_a_cast_out_of_range_wraps_or_saturates(source, result, values, expected):
    out = np.zeros((2, 32), result)
    call("pl.cast(out, x)", out=out, x=np.resize(np.array(values, source), out.shape))
    assert_array_equal(out, np.resize(expected, out.shape))


@pytest.mark.parametrize(("result", "expected"), [(I16, 90000 - 65536), (F16, 65504)])
def test_a_fused_cast_overflows_as_a_cast_does(result, expected):
    out, (a, b) = np.zeros((1, 16), result), np.full((2, 1, 16), 300, F32)
    call("pl.mul_cast(out, a, b, target_type=out.dtype)", out=out, a=a, b=b)
    assert (out == expected).all()


def test_a_fused_cast_rounds_fp32_to_whole_numbers():
    out, a, b = np.zeros((1, 8), F32), np.full((1, 8), 1.25, F32), np.full((1, 8), 2, F32)
    call("pl.mul_cast(out, a, b, target_type=pl.DT_FP32)", out=out, a=a, b=b)
    assert (out == 3).all() and (a == 2.5).all()


def test_a_store_of_the_factor_is_ordered_before_the_product_that_overwrites_it():
    out, a, b = (np.full((8, 64), value, F32) for value in (5, 2, 3))
    call("pl.store(b_gm, a, [0, 0]); pl.mul_add_dst(out, a, b); pl.mul_add_dst(out, a, b)", out=out, a=a, b=b)
    assert (out == 5 + 6 + 18).all()


def cast(source, result):
    return f"pl.cast(make(8, 64, {result!r}), make(8, 64, {source!r}))"


def typed(dtype, statement):
    tiles = f"a, b, c = make(8, 64, {dtype!r}), make(8, 64, {dtype!r}), make(8, 64, {dtype!r})"
    return f"{tiles}; m = make(8, 32, 'UINT8'); pl.expands(b, 1); {statement}"


COLUMN = "c = make(8, 1, addr=0); r = make(1, 8, addr=0)"
HALF_AND_WIDE = "h = make(8, 64, 'FP16', addr={}); w = make(8, 64, addr=0); pl.expands(w, 1.0)"
PARTS = "pl.partadd(make(8, 64), make(8, 64, valid=[4, 64]), make(8, 64, valid=[8, {}]))"
FILLED = "a = make(8, 64); pl.expands(a, {}); pl.cast(make(8, 64, {!r}), a)"
MASK = "a = make(1, 64); {}; masked(a)"
CASES = {
    "fp32 to int8": ("a5", cast("FP32", "INT8"), cast("FP16", "INT8"), "error invalid: .*go through fp16"),
    "int32 to fp16": ("a5", cast("INT32", "FP16"), cast("INT32", "FP32"), "error invalid: .*go through fp32"),
    "fp16 to bf16": ("a5", cast("FP16", "BF16"), cast("BF16", "FP16"), "error invalid: .*go through fp32"),
    "fp16 to itself": ("a5", cast("FP16", "FP16"), cast("FP32", "FP32"), "error invalid: .*fp16 into fp16"),
    "int16 to int32": ("a3", cast("INT16", "INT32"), cast("INT32", "FP16"), "error invalid: .*go through fp32"),
    "a column": ("a5", f"{COLUMN}; pl.exp(c, c)", f"{COLUMN}; pl.exp(r, r)", r"error invalid: .*as a \[1, 8\] ND"),
    "a column and a scalar": ("a5", f"{COLUMN}; pl.mul(c, c, 2.0)", f"{COLUMN}; pl.expands(c, 2.0)", "warning inv"),
    "NZ": (
        "a5",
        "a = make(16, 16, layout=pl.NZ); pl.add(a, a, a)",
        "a = make(16, 16, layout=pl.ZN); pl.add(a, a, a)",
        "error invalid: .*row-major tiles only",
    ),
    "mixed fractals": (
        "a5",
        "pl.abs(make(16, 16), make(16, 16, layout=pl.ZN))",
        "pl.abs(make(16, 16, layout=pl.ZN), make(16, 16, layout=pl.ZN))",
        "warning invalid: .*ignores the fractals",
    ),
    "two widths": (
        "a5",
        "pl.abs(make(8, 32), make(8, 64))",
        "pl.abs(make(8, 32), make(8, 64, valid=[8, 32]))",
        "warning invalid: .*may pair the wrong rows",
    ),
    "widening in place": (
        "a5",
        HALF_AND_WIDE.format(0) + "; pl.cast(w, h)",
        HALF_AND_WIDE.format(1024) + "; pl.cast(w, h); pl.cast(make(8, 64, 'FP16', addr=0), w)",
        "warning invalid: .*before it reads them",
    ),
    "narrowing ragged rows in place": (
        "a3",
        "pl.cast(make(8, 96, 'FP16', addr=0), make(8, 96, addr=0))",
        "pl.cast(make(8, 128, 'FP16', addr=0), make(8, 128, addr=0))",
        "warning invalid: .*the last 32 columns before it reads them",
    ),
    "recip over its source": (
        "a3",
        "pl.recip(make(8, 64, addr=2016), make(8, 64, addr=0))",
        "pl.recip(make(8, 64, addr=2048), make(8, 64, addr=0))",
        "error invalid: .*cannot work in place",
    ),
    "recip between the rows of its source": (
        "a3",
        "pl.recip(make(8, 64, addr=96, valid=[8, 32]), make(8, 64, addr=0, valid=[8, 32]))",
        "pl.recip(make(8, 64, addr=128, valid=[8, 32]), make(8, 64, addr=0, valid=[8, 32]))",
        "error invalid: .*cannot work in place",
    ),
    "and with a scalar": (
        "a3",
        typed("INT16", "pl.and_(a, a, 3)"),
        typed("INT16", "pl.and_(a, a, b)"),
        "error invalid: .*cannot work in place",
    ),
    "the scratch of xor": (
        "a3",
        typed("INT16", "pl.xor(a, b, b, b)"),
        typed("INT16", "pl.xor(a, b, b, c)"),
        "error invalid: .*`tmp` overlaps `lhs`",
    ),
    "integer div": ("a3", typed("INT32", "pl.div(a, a, b)"), typed("INT32", "pl.div(a, a, 2)"), "not take int32"),
    "integer order": ("a3", typed("INT32", "pl.lt(m, a, b)"), typed("INT32", "pl.ne(m, a, b)"), "not take int32"),
    "8-bit shifts": ("a3", typed("INT8", "pl.shl(a, a, 1)"), typed("INT8", "pl.shl(a, a, b)"), "not take int8"),
    "no full part": ("a5", PARTS.format(32), PARTS.format(64), "warning invalid: .*neither input"),
    "zero divisors": (
        "a5",
        typed("INT32", "for i in pl.range(8):;   pl.expands(b, 7 - i);   pl.div(a, c, b)"),
        typed("INT32", "for i in pl.range(8):;   pl.expands(b, 8 - i);   pl.div(a, c, b)"),
        "warning unsettled: .*divided by zero",
    ),
    "long shifts": ("a5", typed("INT16", "pl.shr(a, b, 16)"), typed("INT16", "pl.shr(a, b, 15)"), "warning unsettled"),
    "wrapping far": ("a5", FILLED.format(3e9, "INT16"), FILLED.format(2e9, "INT16"), "warning unsettled"),
    "overflow on a2a3": ("a3", FILLED.format(7e4, "FP16"), FILLED.format(6e4, "FP16"), "warning unsettled"),
    "a NaN, but not poison": (
        "a5",
        "a = make(8, 64); pl.expands(a, -1.0); pl.sqrt(a, a); pl.cast(make(8, 64, 'FP16'), a)",
        "a = make(8, 64); pl.sqrt(a, a); pl.cast(make(8, 64, 'FP16'), a)",
        "warning unsettled: .*keeps a NaN",
    ),
    "a NaN, but not a softmax of poison": (
        "a5",
        "a = make(8, 64); pl.expands(a, -1.0); pl.log(a, a); pl.cast(make(8, 64, 'FP16'), a)",
        "a, c = make(8, 64), make(8, 1); pl.row_max(c, a, make(8, 64)); pl.row_expand(a, c); pl.exp(a, a); "
        "pl.log(a, a); pl.cast(make(8, 64, 'FP16'), a)",
        "warning unsettled: .*keeps a NaN",
    ),
    "a lost vector mask": (
        "a5",
        MASK.format("pl.set_vec_mask(0, 7); for i in pl.range(2):;   masked(a);   pl.abs(a, a); pl.reset_mask()"),
        MASK.format("pl.set_vec_mask(0, 7); pl.abs(a, a); pl.set_vec_mask(0, 7)"),
        "warning unsettled: .*reads the vector mask",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fault_is_reported_and_its_neighbour_is_not(name):
    arch, fault, neighbour, expected = CASES[name]
    assert re.search(expected, verdict(fault, arch))
    assert verdict(neighbour, arch) == ""


def test_columns_that_have_no_address_are_legal():
    lines = "t, s, c = make(8, 64), make(8, 64), make(8, 1); pl.load(t, x, [0, 0]); pl.row_max(c, t, s)"
    x = np.arange(512, dtype=F32).reshape(8, 64)
    expected = x - x.max(axis=1, keepdims=True) ** 2
    assert not kernel_of(f"{lines}; pl.mul(c, c, c); pl.row_expand_sub(t, t, c); pl.store(x, t, [0, 0])")(x).findings
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("mul_add_dst(c, a, b)", 5 + 2 * -3),
        ("fused_mul_add(c, a, b)", 5 * 2 - 3),
        ("fused_mul_add(c, a, c)", 5 * 2 + 5),
        ("fused_mul_add_relu(c, b, a)", 0),
    ],
)
def test_a_multiply_add_of_such_columns_keeps_its_factors(call, result):
    lines = "t, a, b, c = make(8, 64), make(8, 1), make(8, 1), make(8, 1); pl.load(t, x, [0, 0])"
    lines += f"; pl.expands(a, 2.0); pl.expands(b, -3.0); pl.expands(c, 5.0); pl.{call}"
    lines += "; pl.row_expand_mul(t, t, a); pl.row_expand_mul(t, t, b); pl.row_expand_sub(t, t, c)"
    x = np.ones((8, 64), F32)
    assert not kernel_of(f"{lines}; pl.store(x, t, [0, 0])")(x).findings
    assert (x == 2 * -3 - result).all()


def test_the_planner_keeps_apart_what_cannot_work_in_place():
    lines = "a, b = make(160, 256, 'INT32'), make(160, 256, 'INT32'); pl.expands(a, 1); pl.or_(b, a, {})"
    assert verdict(lines.format("a"), "a3") == ""
    refused(kernel_of(lines.format(2), "a3"), np.zeros((8, 64), F32), match="Vec")
