"""The rounding that a cast's `mode` stands for, by its dtypes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.tile_calls import call

X = np.arange(-16, 16)[None] * 0.25
CASTS = {
    "pl.cast(out, x, mode={mode})": X,
    "pl.mul_cast(out, x, ones, target_type=out.dtype, mode={mode})": X,
    "pl.add_relu_cast(out, x, ones, target_type=out.dtype, mode={mode})": np.maximum(X + 1, 0),
    "pl.sub_relu_cast(out, x, ones, target_type=out.dtype, mode={mode})": np.maximum(X - 1, 0),
}


@pytest.mark.parametrize("statement", CASTS)
@pytest.mark.parametrize(
    ("source", "target", "mode", "formula"),
    [
        (np.float32, np.int32, "CAST_NONE", np.trunc),
        (np.float16, np.int8, "CAST_ODD", np.trunc),
        (np.float32, np.int16, "CAST_FLOOR", np.floor),
    ],
)
def test_rounding_to_whole_numbers(statement, source, target, mode, formula):
    out = np.zeros(X.shape, target)
    call(statement.format(mode=f"pl.RoundMode.{mode}"), out=out, x=X.astype(source), ones=np.ones(X.shape, source))
    assert_array_equal(out, formula(CASTS[statement]))


@pytest.mark.parametrize("mode", ["CAST_NONE", "CAST_ODD"])
def test_fp32_to_fp32_is_no_copy(mode):
    out = np.zeros(X.shape, np.float32)
    call(f"pl.cast(out, x, mode=pl.RoundMode.{mode})", out=out, x=X.astype(np.float32))
    assert_array_equal(out, np.rint(X))


@pytest.mark.parametrize("mode", ["CAST_NONE", "CAST_ODD"])
def test_an_integer_rounds_to_the_nearest_even_float(mode):
    x, out = np.arange(2**24, 2**24 + 16, dtype=np.int32)[None], np.zeros((1, 16), np.float32)
    call(f"pl.cast(out, x, mode=pl.RoundMode.{mode})", out=out, x=x)
    assert_array_equal(out, x.astype(np.float32))


@pytest.mark.parametrize("mode", ["CAST_RINT", "CAST_FLOOR", "CAST_TRUNC"])
def test_hf8_always_rounds_half_away(mode):
    x = 1 + np.arange(32, dtype=np.float32)[None] / 32  # hf8 has eighths here
    narrow = "pl.reinterpret(room, dtype=pl.DT_HF8, shape=[1, 32])"
    out = np.zeros_like(x)
    statement = f"codes = {narrow}; pl.cast(codes, x, mode=pl.RoundMode.{mode}); pl.cast(out, codes)"
    call(statement, out=out, x=x, room=np.zeros((1, 32), np.uint8))
    assert_array_equal(out, np.floor(x * 8 + 0.5) / 8)
