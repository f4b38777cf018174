"""Elementwise, fused and selecting ops, casts, and the ops along rows and columns, on ragged valid shapes."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import fetch, matrix, refused, sample, tile
from support.tile_calls import Held, call

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype

SHAPE, RAGGED = (32, 64), (13, 37)
FP16, BF16, FP32 = pl.DT_FP16, pl.DT_BF16, pl.DT_FP32
I8, I16, I32, I64 = pl.DT_INT8, pl.DT_INT16, pl.DT_INT32, pl.DT_INT64
U8, U16, U32, U64 = pl.DT_UINT8, pl.DT_UINT16, pl.DT_UINT32, pl.DT_UINT64


def kernel_of(body, dtype, result=None):
    """`body(out, a, b)` runs on three loaded tiles; `out` and `a` are stored back."""
    result = result or dtype

    @pl.jit(auto_sync=True)
    def kernel(out: matrix(result), x: matrix(dtype), y: matrix(dtype)):
        with pl.section_vector():
            target, a = fetch(tile(SHAPE, result, 0), out), fetch(tile(SHAPE, dtype, 1), x)
            body(target, a, fetch(tile(SHAPE, dtype, 2), y))
            pl.store(out, target, [0, 0])
            pl.store(x, a, [0, 0])

    return kernel


def run(body, dtype, x, y=None, *, out=None, result=None):
    out = np.zeros(x.shape, numpy_dtype(result or dtype)) if out is None else out.copy()
    assert not kernel_of(body, dtype, result)(out, x, x.copy() if y is None else y).findings
    return out


def operands(dtype, count=2):
    return [sample(RAGGED, dtype, seed) for seed in range(count)]


def one_input(op):
    def body(out, a, b):
        op(out, a)

    return body


def with_scalar(op, value):
    def body(out, a, b):
        op(out, a, value)

    return body


def xor(out, a, b):
    pl.xor(out, a, b, tile(SHAPE, I32, 3))


def minimum_by_keywords(out, a, b):
    pl.minimum(out=out, lhs=a, rhs=b, dim=None)


@pytest.mark.parametrize("dtype", [FP16, FP32])
@pytest.mark.parametrize(
    ("name", "formula"), [("log", np.log), ("sqrt", np.sqrt), ("rsqrt", lambda x: x**-0.5), ("recip", lambda x: 1 / x)]
)
def test_float_functions(name, formula, dtype):
    x = abs(sample(RAGGED, dtype))
    x[0, :4] = 0, np.inf, np.nan, -2
    with np.errstate(all="ignore"):
        expected = formula(x.astype(np.float64))
    assert_allclose(run(one_input(getattr(pl, name)), dtype, x), expected, rtol=2 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize(
    ("name", "formula", "dtypes"),
    [("abs", abs, [I8, I32, FP16]), ("neg", operator.neg, [I16, U32, I64, BF16]), ("not_", operator.inv, [U8, I32])],
)
def test_exact_functions(name, formula, dtypes):
    for dtype in dtypes:
        x = sample(RAGGED, dtype)
        x[0, 0] = np.iinfo(x.dtype).min if dtype.is_int() else -np.inf
        assert_array_equal(run(one_input(getattr(pl, name)), dtype, x), formula(x))


@pytest.mark.parametrize(
    ("body", "formula", "dtypes"),
    [
        (minimum_by_keywords, np.minimum, [I8, U64, BF16, FP32]),
        (pl.and_, operator.and_, [I8, U32]),
        (pl.or_, operator.or_, [U16]),
        (xor, operator.xor, [U8, I32]),
        (with_scalar(pl.mins, 1), lambda x, y: np.minimum(x, 1), [FP16, I64]),
        (with_scalar(pl.and_, 0xFF00), lambda x, y: x >> 8 << 8, [I16, U16]),
        (with_scalar(pl.shrs, 3), lambda x, y: x // 8, [I32]),
    ],
)
def test_pairs(body, formula, dtypes):
    for dtype in dtypes:
        x, y = operands(dtype)
        assert_array_equal(run(body, dtype, x, y), formula(x, y))


@pytest.mark.parametrize("dtype", [I8, U16, I32, U64])
def test_shifts(dtype):
    x, counts = operands(dtype)
    counts %= dtype.width
    whole, powers = x.astype(object), 2 ** counts.astype(object)
    assert_array_equal(run(pl.shr, dtype, x, counts), whole // powers)
    assert_array_equal(run(pl.shl, dtype, x, counts).astype(object) % 2**dtype.width, whole * powers % 2**dtype.width)


@pytest.mark.parametrize("dtype", [FP16, FP32, I32])
@pytest.mark.parametrize(
    ("name", "formula", "lhs_after"),
    [
        ("add_relu", lambda z, x, y: np.maximum(x + y, 0), lambda z, x, y: x + y),
        ("sub_relu", lambda z, x, y: np.maximum(x - y, 0), lambda z, x, y: x - y),
        ("mul_add_dst", lambda z, x, y: x * y + z, lambda z, x, y: x * y),
        ("fused_mul_add", lambda z, x, y: x * z + y, lambda z, x, y: x * z),
        ("fused_mul_add_relu", lambda z, x, y: np.maximum(z * x + y, 0), lambda z, x, y: x * z),
    ],
)
def test_chains_round_at_each_step(name, formula, lhs_after, dtype):
    z, x, y = operands(dtype, 3)
    lhs = x.copy()
    assert_array_equal(run(getattr(pl, name), dtype, lhs, y, out=z), formula(z, x, y))
    assert_array_equal(lhs, lhs_after(z, x, y))


def test_mul_add_dst_rounds_as_measured_on_the_device():
    z, x, y = (np.array([[value]], np.float16) for value in (6.0625, 33.25, -13.125))
    assert run(pl.mul_add_dst, FP16, x, y, out=z).item() == -430.5  # from upstream's page; one rounding gives -430.25


@pytest.mark.parametrize("dtype", [FP16, BF16, U32])
def test_addc(dtype):
    def body(out, a, b):
        pl.addc(out, a, b, out)

    z, x, y = operands(dtype, 3)
    assert_array_equal(run(body, dtype, x, y, out=z), x + y + z)


@pytest.mark.parametrize(("source", "target"), [(FP16, FP16), (FP16, FP32), (FP32, FP32)])
def test_axpy(source, target):
    x, z = sample(RAGGED, source), sample(RAGGED, target, seed=1)
    expected = float(x.dtype.type(0.1)) * x.astype(np.float64) + z
    assert_array_equal(run(with_scalar(pl.axpy, 0.1), source, x, out=z, result=target), expected.astype(z.dtype))


def then_cast(op, target):
    def body(out, a, b):
        op(out, a, b, target_type=target, mode=pl.RoundMode.CAST_RINT)

    return body


@pytest.mark.parametrize(("source", "target"), [(FP16, FP32), (FP32, BF16), (FP32, FP32)])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("add_relu_cast", lambda x, y: np.maximum(x + y, 0)),
        ("sub_relu_cast", lambda x, y: np.maximum(x - y, 0)),
        ("mul_cast", operator.mul),
    ],
)
def test_chains_that_end_in_a_cast(name, formula, source, target):
    x, y = operands(source)
    expected = formula(x, y)
    out = run(then_cast(getattr(pl, name), target), source, x, y, result=target)
    assert_array_equal(out, np.rint(expected) if source is target else expected.astype(out.dtype))
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("name", "formula", "dtype"),
    [
        ("partadd", np.add, FP16),
        ("partmax", np.maximum, I64),
        ("partmin", np.minimum, BF16),
        ("partmul", np.multiply, I8),
    ],
)
@pytest.mark.parametrize("small_first", [False, True])
def test_partial_ops(name, formula, dtype, small_first):
    op = getattr(pl, name)

    def body(out, a, b):
        op(out, b if small_first else a, a if small_first else b)

    x, y = sample(RAGGED, dtype), sample((5, 20), dtype, seed=1)
    expected = x.copy()
    expected[:5, :20] = formula(x[:5, :20], y)
    assert_array_equal(run(body, dtype, x, y), expected)


@pytest.mark.parametrize("dtype", [FP16, I64])
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparisons_pack_their_bits(name, dtype):
    x, y = operands(dtype)
    y[::2, ::3] = x[::2, ::3]
    if dtype is FP16:
        x[1, 1] = np.nan
    before = np.full((13, 8), 0xAA, np.uint8)
    out = run(getattr(pl, name), dtype, x, y, out=before, result=U8)
    columns = np.arange(RAGGED[1])
    assert_array_equal(out[:, columns // 8] >> columns % 8 & 1, getattr(operator, name)(x, y))
    assert_array_equal(out[:, 5:], before[:, 5:])


@pytest.mark.parametrize("scalar", [None, 7])
@pytest.mark.parametrize(("dtype", "mask_dtype"), [(FP32, U8), (BF16, U8), (I8, U32), (I64, U8)])
def test_select(dtype, mask_dtype, scalar):
    def body(out, a, b):
        mask = tile([32, 32], mask_dtype, 3)
        pl.gt(mask, b, 0)
        pl.select(out, mask, a, b if scalar is None else scalar, a)

    x, y = operands(dtype)
    assert_array_equal(run(body, dtype, x, y), np.where(y > 0, x, scalar or y))
    assert_array_equal(x, operands(dtype)[0])


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(
    ("name", "formula", "dtype", "result"),
    [
        ("minimum", np.min, FP32, FP32),
        ("minimum", np.min, I8, I8),
        ("minimum", np.min, I64, I64),
        ("maximum", np.max, U64, U64),
        ("argmax", np.argmax, FP16, I32),
        ("argmin", np.argmin, FP32, U32),
        ("argmin", np.argmin, I16, I32),
    ],
)
def test_folds(name, formula, dtype, result, dim):
    op = getattr(pl, name)

    def body(out, a, b):
        op(out, a, b, dim=dim)

    x = (sample(RAGGED, I8) // 32).astype(numpy_dtype(dtype))  # full of ties
    expected = formula(x, axis=1 - dim, keepdims=True)
    out = np.zeros(expected.shape, numpy_dtype(result))
    assert_array_equal(run(body, dtype, x, out=out, result=result), expected)


@pytest.mark.parametrize(("prefix", "shape"), [("row", (13, 1)), ("col", (1, 37))])
@pytest.mark.parametrize(
    ("name", "formula", "dtype"),
    [("add", np.add, U8), ("mul", np.multiply, BF16), ("max", np.maximum, FP16), ("min", np.minimum, I32)],
)
def test_expansions(prefix, shape, name, formula, dtype):
    x, line = sample(RAGGED, dtype), sample(shape, dtype, seed=1)
    out, holder = np.zeros_like(x), (32, 1) if prefix == "row" else SHAPE
    call(f"pl.{prefix}_expand_{name}(out, x, line)", out=Held(out, SHAPE), x=Held(x, SHAPE), line=Held(line, holder))
    assert_array_equal(out, formula(x, line))
    spread = run(one_input(getattr(pl, f"{prefix}_expand")), dtype, line, out=x)
    assert_array_equal(spread, np.broadcast_to(line, RAGGED))


def test_a_row_of_one_block_is_repeated_whole():
    x, blocks = sample(RAGGED, FP32), sample((13, 8), FP32, seed=1)
    expected = x * np.tile(blocks, 5)[:, :37]
    call("pl.expand_mul(x, x, blocks)", x=Held(x, SHAPE), blocks=blocks)
    assert_array_equal(x, expected)


def cast_in(mode):
    def body(out, a, b):
        pl.cast(out, a, mode=mode)

    return body


ROUNDINGS = {
    "CAST_RINT": round,
    "CAST_ROUND": lambda x: math.copysign(math.floor(abs(x) + 0.5), x),
    "CAST_FLOOR": math.floor,
    "CAST_CEIL": math.ceil,
    "CAST_TRUNC": math.trunc,
}


@pytest.mark.parametrize("mode", ROUNDINGS)
@pytest.mark.parametrize(("source", "target"), [(FP32, FP32), (FP32, I64), (BF16, I32), (FP16, I16)])
def test_casts_to_whole_numbers(source, target, mode):
    x = np.resize(np.arange(-20, 21) / 4, RAGGED)
    out = run(cast_in(pl.RoundMode[mode]), source, x.astype(numpy_dtype(source)), result=target)
    assert_array_equal(out, np.vectorize(ROUNDINGS[mode])(x))


@pytest.mark.parametrize(
    ("wide", "narrow", "mode", "values", "expected"),
    [
        (FP32, pl.DT_FP8E4M3FN, "CAST_RINT", [17, 19, -448, 2**-9], [16, 20, -448, 2**-9]),
        (FP32, pl.DT_FP8E5M2, "CAST_RINT", [9, 11, 1e6], [8, 12, 57344]),
        (FP32, pl.DT_HF8, "CAST_ROUND", [1.0625, -18, 32768], [1.125, -20, 32768]),
        (BF16, pl.DT_FP4E2M1, "CAST_FLOOR", [0.75, -2.5, 100], [0.5, -3, 6]),
        (BF16, pl.DT_FP4E1M2, "CAST_CEIL", [0.3, -1.3], [0.5, -1.25]),
        (FP16, pl.DT_INT4, "CAST_RINT", [2.5, -3.5, 9, -20], [2, -4, 7, -8]),
        (I32, I16, "CAST_NONE", [-1, 7, 65539], [-1, 7, 3]),
    ],
)
def test_casts_through_narrow_formats(wide, narrow, mode, values, expected):
    def body(out, a, b):
        between = tile(SHAPE, narrow, 3)
        pl.set_validshape(between, RAGGED)
        pl.cast(between, a, mode=pl.RoundMode[mode])
        pl.cast(out, between)

    with pypto_ir.options(arch="a2a3" if narrow is pl.DT_INT4 else "ascend950"):
        out = run(body, wide, np.resize(values, RAGGED).astype(numpy_dtype(wide)))
    assert_array_equal(out.astype(np.float64), np.resize(expected, RAGGED))


def cast_to_fp8(out, a, b):
    pl.cast(tile(SHAPE, pl.DT_FP8E4M3FN, 3), a)


def select_by_floats(out, a, b):
    pl.select(out, b, a, a, b)


@pytest.mark.parametrize(
    ("body", "dtype", "result", "message"),
    [
        *((one_input(getattr(pl, name)), I32, I32, "no int32 form") for name in ("log", "sqrt", "rsqrt", "recip")),
        *((body, FP32, FP32, "no fp32 form") for body in (pl.and_, pl.or_, xor, pl.shl, pl.shr, one_input(pl.not_))),
        *(
            (body, I8, I8, "no int8 form")
            for body in (one_input(pl.neg), pl.add_relu, pl.mul_add_dst, pl.fused_mul_add)
        ),
        (one_input(pl.abs), U8, U8, "no uint8 form"),
        (pl.partmul, I64, I64, "no int64 form"),
        (pl.partadd, FP16, FP32, "dtypes differ"),
        (with_scalar(pl.axpy, 2.0), FP32, FP16, "dtypes differ"),
        (then_cast(pl.mul_cast, FP16), FP32, FP32, "target_type is fp16, but `out` is fp32"),
        (pl.lt, FP32, FP32, "`out` cannot be fp32"),
        (select_by_floats, FP32, FP32, "`mask` cannot be fp32"),
        (pl.argmax, FP32, FP32, "result of tile.argmax has no fp32 form"),
        (pl.row_argmin, I8, I32, "dim=0 has no int8 form"),
        (pl.row_min, BF16, BF16, "dim=0 has no bf16 form"),
        (cast_to_fp8, FP16, FP16, "not turn fp16 into fp8e4m3fn on ascend950; go through fp32"),
    ],
)
def test_refusals(body, dtype, result, message):
    refused(kernel_of(body, dtype, result), sample(RAGGED, result), *operands(dtype), match=message)
