"""Elementwise ops, reductions, expansions and element access, in kernels, on ragged valid shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused, sample, tile

import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype

SHAPE, RAGGED = (32, 64), (13, 37)
FLOATS = [pl.DT_FP16, pl.DT_FP32]


def binary(op, dtype, scalar=None):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), y: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            a = fetch(tile(SHAPE, dtype, 0), x)
            b = fetch(tile(SHAPE, dtype, 1), y)
            op(a, a, b if scalar is None else scalar)
            pl.store(out, a, [0, 0])

    return kernel


def unary(op, source, target):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(source), out: matrix(target)):
        with pl.section_vector():
            result = fit(tile(SHAPE, target, 0), out)  # over its own source
            op(result, fetch(tile(SHAPE, source, 0), x))
            pl.store(out, result, [0, 0])

    return kernel


def quotient(x, y):
    if x.dtype.kind in "iu":
        whole = np.frompyfunc(lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1), 2, 1)
        return whole(x.astype(object), np.asarray(y).astype(object)).astype(x.dtype)
    return x / y


BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": quotient, "maximum": np.maximum}
BINARY_CASES = [(name, dtype) for name in BINARY for dtype in [*FLOATS, pl.DT_INT16, pl.DT_UINT64]]
BINARY_CASES += [("add", pl.DT_INT8), ("sub", pl.DT_UINT8), ("mul", pl.DT_BF16), ("div", pl.DT_INT64)]


@pytest.mark.parametrize(("name", "dtype"), BINARY_CASES)
def test_binary(name, dtype):
    x, y = sample(RAGGED, dtype), sample(RAGGED, dtype, seed=1)
    if name == "div" and dtype.is_int():
        y = y >> (dtype.width - 6) | 1
    if dtype in FLOATS:
        x[0, :4], y[0, :4] = [np.inf, np.nan, 60000, 1], [np.inf, 1, 60000, 0]
    out = np.zeros_like(x)
    binary(getattr(pl, name), dtype)(x, y, out)
    with np.errstate(all="ignore"):
        assert_array_equal(out, BINARY[name](x, y))


@pytest.mark.parametrize(
    ("name", "formula", "dtype", "scalar"),
    [
        ("adds", "add", pl.DT_FP16, 0.1),
        ("subs", "sub", pl.DT_INT32, 7),
        ("muls", "mul", pl.DT_BF16, 1.003),
        ("divs", "div", pl.DT_INT16, -7),
        ("maxs", "maximum", pl.DT_FP32, 1),
        ("add", "add", pl.DT_INT64, 2**60 + 1),
    ],
)
def test_a_scalar_takes_the_dtype_of_the_tiles(name, formula, dtype, scalar):
    x = sample(RAGGED, dtype)
    out = np.zeros_like(x)
    binary(getattr(pl, name), dtype, scalar)(x, x, out)
    assert_array_equal(out, BINARY[formula](x, x.dtype.type(scalar)))


@pytest.mark.parametrize("dtype", [*FLOATS, pl.DT_INT32])
def test_relu(dtype):
    x = sample(RAGGED, dtype)
    out = np.zeros_like(x)
    unary(pl.relu, dtype, dtype)(x, out)
    assert_array_equal(out, np.where(x > 0, x, 0))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exp(dtype):
    x = sample(RAGGED, dtype)
    x[0, :2] = -np.inf, np.inf
    out = np.zeros_like(x)
    unary(pl.exp, dtype, dtype)(x, out)
    assert_allclose(out, np.exp(x.astype(np.float64)), rtol=2 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize(
    ("source", "target", "mode", "values", "expected"),
    [
        (pl.DT_FP32, pl.DT_FP16, None, [2049, -2049, 2048.5], [2050, -2050, 2048]),
        (pl.DT_FP32, pl.DT_FP16, "CAST_RINT", [2049, 2051, 1e6], [2048, 2052, 65504]),
        (pl.DT_FP32, pl.DT_FP16, "CAST_ODD", [1.0001, 2], [1.0009765625, 2]),
        (pl.DT_FP16, pl.DT_FP32, "CAST_NONE", [2.0**-24, 65504], [2.0**-24, 65504]),
        (pl.DT_FP32, pl.DT_INT32, "CAST_FLOOR", [1.6, -1.6, 1e20], [1, -2, 2**31 - 1]),
        (pl.DT_FP16, pl.DT_INT8, "CAST_CEIL", [1.25, -1.75], [2, -1]),
        (pl.DT_INT32, pl.DT_FP32, "CAST_TRUNC", [2**25 - 1], [2**25 - 2]),
    ],
)
def test_cast(source, target, mode, values, expected):
    def cast(out, src):
        pl.cast(out, src, mode=pl.RoundMode[mode])

    out = np.zeros(RAGGED, numpy_dtype(target))
    unary(cast if mode else pl.cast, source, target)(np.resize(np.array(values, numpy_dtype(source)), RAGGED), out)
    assert_array_equal(out, np.resize(expected, RAGGED))


def line(dtype, dim, slot):
    return tile([1, 64], dtype, slot) if dim else tile([32, 1], dtype, slot, Space.Vec, pl.DN)


def reducer(op, dtype, dim):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            source = fetch(tile(SHAPE, dtype, 0), x)
            result = fit(line(dtype, dim, 1), out)
            op(result, source, tile(SHAPE, dtype, 2), dim=dim)
            pl.store(out, result, [0, 0])

    return kernel


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(("name", "formula"), [("sum", np.sum), ("maximum", np.max)])
@pytest.mark.parametrize("dtype", [*FLOATS, pl.DT_INT16])
def test_reductions(name, formula, dtype, dim):
    x = (sample(RAGGED, pl.DT_INT8) // 4).astype(numpy_dtype(dtype))  # small enough for exact sums
    expected = formula(x.astype(np.int64), axis=1 - dim, keepdims=True)
    out = np.zeros(expected.shape, x.dtype)
    reducer(getattr(pl, name), dtype, dim)(x, out)
    assert_array_equal(out, expected)


def test_fp16_column_sums_round_as_measured_on_the_device():
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(pl.DT_FP16), out: matrix(pl.DT_FP16)):
        with pl.section_vector():
            total = fit(tile([1, 16], pl.DT_FP16, 1), out)
            pl.col_sum(total, fetch(tile([64, 16], pl.DT_FP16, 0), x), tile([64, 16], pl.DT_FP16, 2))
            pl.store(out, total, [0, 0])

    out = np.zeros((1, 8), np.float16)
    kernel(np.add.outer(np.arange(64) * 32, np.arange(8) / 4 - 8).astype(np.float16), out)
    assert out.tolist() == [[63904] * 3 + [64160] * 3 + [64192] * 2]  # from upstream's page on `sum`


@pytest.mark.parametrize(
    ("name", "dim", "formula", "dtype"),
    [
        ("expand_sub", 0, np.subtract, pl.DT_FP32),
        ("col_expand_sub", 1, np.subtract, pl.DT_INT8),
        ("row_expand_div", 0, quotient, pl.DT_FP16),
        ("col_expand_div", 1, quotient, pl.DT_INT32),
    ],
)
def test_expansions(name, dim, formula, dtype):
    op = getattr(pl, name)

    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), v: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            a = fetch(tile(SHAPE, dtype, 0), x)
            op(a, a, fetch(line(dtype, dim, 1), v))
            pl.store(out, a, [0, 0])

    x, v = sample(RAGGED, dtype), sample((1, RAGGED[1]) if dim else (RAGGED[0], 1), dtype, seed=1)
    out = np.zeros_like(x)
    kernel(x, v, out)
    assert_array_equal(out, formula(x, v))


def test_an_op_writes_only_the_valid_region_of_its_destination():
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(pl.DT_FP32)):
        with pl.section_vector():
            a = fetch(tile(SHAPE, pl.DT_FP32, 0), x)
            pl.set_validshape(a, RAGGED)
            pl.add(a, a, fetch(tile([16, 128], pl.DT_FP32, 1), pl.make_tensor(x, [16, 64])))
            pl.store(x, fit(a, x), [0, 0])

    x = sample(SHAPE, pl.DT_FP32)
    expected = x.copy()
    expected[: RAGGED[0], : RAGGED[1]] *= 2
    kernel(x)
    assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_UINT64, pl.DT_FP16, pl.DT_BF16, pl.DT_FP32])
def test_elements_go_by_their_place_in_memory(dtype):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            a = fetch(tile(SHAPE, dtype, 0), x)
            pl.setval(a, 2 * 64 + 1, pl.getval(x, 40))
            pl.setval(a, 0, pl.getval(a, 64 + 5))
            pl.setval(a, 1, 3)
            pl.store(out, a, [0, 0])

    x = sample(RAGGED, dtype)
    out, expected = np.zeros_like(x), x.copy()
    expected[2, 1], expected[0, 0], expected[0, 1] = x.flat[40], x[1, 5], 3
    kernel(x, out)
    assert_array_equal(out, expected)


def test_refusals_reach_the_kernel_author():
    x = sample(RAGGED, pl.DT_INT8)
    refused(binary(pl.mul, pl.DT_INT8), x, x, x.copy(), match="has no int8 form")
    refused(unary(pl.exp, pl.DT_INT8, pl.DT_FP16), x, x.astype(np.float16), match="dtypes differ")
    refused(reducer(pl.sum, pl.DT_INT8, 0), x, x.copy(), match="dim=0 has no int8 form")


@pytest.mark.parametrize("rows", [0, -5])
def test_an_empty_tail_does_nothing(rows):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(pl.DT_FP16), rows: pl.DT_INT64):
        with pl.section_vector():
            a, fractal = tile(SHAPE, pl.DT_FP16, 0), tile(SHAPE, pl.DT_FP16, 1, Space.Vec, pl.NZ)
            pl.set_validshape(a, [rows, 64])
            pl.load(a, x, [100, 0])
            pl.exp(a, a)
            pl.maximum(line(pl.DT_FP16, 1, 2), a, fractal, dim=1)
            pl.move(fractal, a)
            pl.store(x, a, [0, 0])

    x = sample(SHAPE, pl.DT_FP16)
    assert not kernel(x, rows).findings
    assert_array_equal(x, sample(SHAPE, pl.DT_FP16))
