"""The narrowest and the widest integers that ops take, and bools."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.tile_calls import call, refused_call


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("kind", [np.int16, np.uint16])
def test_a_column_has_16_bit_positions(name, kind):
    x, out = np.random.default_rng(0).normal(size=(40, 32)).astype(np.float16), np.zeros((1, 32), kind)
    call(f"pl.{name}(out, x, tmp, dim=1)", out=out, x=x, tmp=np.zeros_like(x))
    assert_array_equal(out[0], getattr(np, name)(x, axis=0))


def test_a_row_has_32_bit_positions():
    x = np.zeros((16, 32), np.float16)
    refused_call("pl.argmax(out, x, x)", "has no int16 form", out=np.zeros((16, 1), np.int16), x=x)


@pytest.mark.parametrize("kind", [np.int64, np.uint64])
def test_fused_mul_add_wraps_in_64_bits(kind):
    out, lhs, rhs = np.random.default_rng(0).integers(0, 2**62, (3, 4, 8)).astype(kind)
    expected = lhs * out + rhs
    call("pl.fused_mul_add(out, lhs, rhs)", out=out, lhs=lhs, rhs=rhs)
    assert_array_equal(out, expected)


def test_a_mask_of_bools_holds_eight_bits_in_each():
    x, y = np.random.default_rng(0).normal(size=(2, 4, 72)).astype(np.float32)
    out, mask = np.zeros_like(x), np.zeros((4, 32), np.uint8)
    bools = "pl.reinterpret(mask, dtype=pl.DT_BOOL, shape=[4, 32])"
    statement = f"bits = {bools}; pl.lt(bits, x, y); pl.select(out, bits, x, y, tmp)"
    call(statement, out=out, mask=mask, x=x, y=y, tmp=np.zeros_like(x))
    assert_array_equal(mask[:, :9], np.packbits(x < y, axis=1, bitorder="little"))
    assert_array_equal(out, np.minimum(x, y))
