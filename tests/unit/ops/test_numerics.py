"""Conversions against a search among each format's values, in exact arithmetic."""

import math
from bisect import bisect_left
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.sim.numerics import convert, narrow, numpy_dtype, stored_scalar, widen
from pypto_ir.target import DType

FORMATS = {
    DType.FP16: np.float16,
    DType.BF16: ml_dtypes.bfloat16,
    DType.FP8E4M3FN: ml_dtypes.float8_e4m3fn,
    DType.FP8E5M2: ml_dtypes.float8_e5m2,
    DType.FP4E2M1: ml_dtypes.float4_e2m1fn,
}


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def every_value(dtype):
    return np.arange(1 << dtype.width).astype(f"u{dtype.nbytes()}").view(numpy_dtype(dtype))


def choose(value, below, above, below_is_even, mode):
    if value in (below, above):
        return value
    even, odd = (below, above) if below_is_even else (above, below)
    inward, outward = (below, above) if value > 0 else (above, below)
    lean = 2 * Fraction(value) - Fraction(below) - Fraction(above)
    nearest = None if lean == 0 else above if lean > 0 else below
    directed = {"CAST_FLOOR": below, "CAST_CEIL": above, "CAST_TRUNC": inward, "CAST_ODD": odd}
    return directed.get(mode, nearest if lean else outward if mode == "CAST_ROUND" else even)


@pytest.mark.parametrize("mode", RoundMode)
@pytest.mark.parametrize("dtype", FORMATS)
def test_float_to_float(dtype, mode):
    values = every_value(dtype).astype(np.float64)
    grid = np.unique(values[np.isfinite(values)])
    places = np.random.default_rng(0).integers(0, len(grid) - 1, 60)
    places[:4] = 0, len(grid) // 2 - 1, len(grid) // 2, len(grid) - 2
    ties = ((grid[places] + grid[places + 1]) / 2).astype(np.float32)
    exact = grid[places].astype(np.float32)
    samples = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), exact])
    grid, expected = grid.tolist(), []
    for value in samples.tolist():
        at = max(bisect_left(grid, value), 1)
        expected.append(choose(value, grid[at - 1], grid[at], (at - 1 - len(grid) // 2) % 2 == 0, mode))
    result = convert(samples, DType.FP32, dtype, mode)
    assert result.dtype == FORMATS[dtype]
    np.testing.assert_array_equal(result.astype(np.float64), expected)


@pytest.mark.parametrize("mode", RoundMode)
def test_float_to_integer(mode):
    samples = np.array([0.5, 1.5, 2.5, 0.49999997, 1.6, 7, 8388609, 1e-30], np.float32)
    samples = np.concatenate([samples, -samples])
    expected = [choose(x, math.floor(x), math.floor(x) + 1, math.floor(x) % 2 == 0, mode) for x in samples.tolist()]
    assert convert(samples, DType.FP32, DType.INT32, mode).tolist() == expected


@pytest.mark.parametrize(
    ("values", "source", "target", "mode", "saturate", "expected"),
    [
        ([1e6, -1e6, np.inf, np.nan], "fp32", "fp16", "RINT", False, [np.inf, -np.inf, np.inf, np.nan]),
        ([1e6, 65520, -np.inf, 0], "fp32", "fp16", "ROUND", False, [np.inf, np.inf, -np.inf, 0]),
        ([1e6, -1e6, np.inf], "fp32", "fp16", "FLOOR", False, [65504, -np.inf, np.inf]),
        ([1e6, -1e6], "fp32", "fp16", "TRUNC", False, [65504, -65504]),
        ([1e6, -np.inf, np.nan], "fp32", "fp16", "RINT", True, [65504, -65504, np.nan]),
        ([500, -460], "fp32", "fp8e4m3fn", "RINT", False, [np.nan, -448]),
        ([500], "fp32", "fp8e4m3fn", "RINT", True, [448]),
        ([1.1, -9, 0.3], "bf16", "fp4e1m2", "RINT", False, [1, -1.75, 0.25]),
        ([1.1, 17, 300, 5e4, -1e-9], "fp32", "hf8", "ROUND", False, [1.125, 16, 256, np.inf, 0]),
        ([300, -300, np.nan, np.inf], "fp16", "int8", "RINT", True, [127, -128, 0, 127]),
        ([300, -1], "fp16", "uint8", "RINT", False, [44, 255]),
        ([1e19, -1e19, -5], "fp32", "int64", "RINT", True, [2**63 - 1, -(2**63), -5]),
        ([9, -9, -3], "fp16", "int4", "RINT", True, [7, -8, -3]),
        ([70000, -1], "int32", "uint16", "RINT", True, [65535, 0]),
        ([70000, -1], "int32", "uint16", "RINT", False, [4464, 65535]),
        ([2**60 + 2**36 + 1, 2**60 + 2**36], "int64", "fp32", "RINT", False, [2**60 + 2**37, 2**60]),
        ([2**60 - 1, 1 - 2**60], "int64", "fp32", "TRUNC", False, [2**60 - 2**36, 2**36 - 2**60]),
    ],
)
def test_edges(values, source, target, mode, saturate, expected):
    source, target = DType(source), DType(target)
    result = convert(np.array(values, numpy_dtype(source)), source, target, RoundMode[f"CAST_{mode}"], saturate)
    np.testing.assert_array_equal(widen(result, target), expected)


@pytest.mark.parametrize("dtype", [*FORMATS, DType.FP8E8M0, DType.HF8, DType.FP4E1M2, DType.INT4])
def test_narrow_undoes_widen(dtype):
    stored = every_value(dtype).reshape(4, -1).T
    wide = widen(stored, dtype)
    if dtype in FORMATS:
        np.testing.assert_array_equal(wide, stored.astype(np.float32))
    numbers = ~np.isnan(wide)
    back = narrow(wide, dtype)
    assert back[numbers].tobytes() == stored[numbers].tobytes()
    assert np.isnan(widen(back, dtype)[~numbers]).all()


@pytest.mark.parametrize("extras", [[65519.996, 65520, 65535.9, 1e-45], [65536, 3e38, np.inf, np.nan]])
def test_fast_fp16_narrowing_agrees_with_numpy_around_every_tie(extras):
    grid = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (grid[:-1] + grid[1:]) / 2
    values = np.concatenate([grid, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.float32(extras)])
    values = np.stack([values, -values])
    assert narrow(values, DType.FP16).tobytes() == values.astype(np.float16).tobytes()


def test_hifloat8_has_its_published_range():
    values = widen(every_value(DType.HF8), DType.HF8)
    positive = values[np.isfinite(values) & (values > 0)]
    assert (positive.min(), positive.max(), len(set(positive))) == (2.0**-22, 2.0**15, 126)
    assert [np.sum((positive >= 2.0**e) & (positive < 2.0 ** (e + 1))) for e in (-16, -8, -4, 0, 3, 7)] == [
        1,
        2,
        4,
        8,
        8,
        4,
    ]


def test_scalars_convert_as_in_c():
    assert stored_scalar(-2.9, DType.INT32) == -2
    assert stored_scalar(300, DType.INT8) == 44
    assert stored_scalar(-1, DType.UINT64) == 2**64 - 1
    assert stored_scalar(2049, DType.FP16) == 2048
