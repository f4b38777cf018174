"""The unary, fused and bitwise register ops against NumPy formulas."""

from fractions import Fraction

import numpy as np
import pytest
from support.vf_ir import apply, assert_same_bits, lanes_of, random_masks, random_sources, unsigned

from pypto_ir.sim.llvm.jit import Processor

EVERY_LANE = np.ones((1, 256), bool)


def zeroed(values, masks):
    return np.where(masks[:, :: values.itemsize], values, np.zeros_like(values))


EXACT = {
    "abs %a": (lambda a, b: np.abs(a), ["int8", "int64", "fp16"]),
    "neg %a": (lambda a, b: -a, ["int16", "fp32"]),
    "relu %a": (lambda a, b: np.where(a <= 0, np.zeros_like(a), a), ["int32", "fp16"]),
    "sqrt %a": (lambda a, b: np.sqrt(a), ["fp16", "fp32"]),
    "abs_sub %a, %b": (lambda a, b: np.abs(a - b), ["fp16", "fp32"]),
    "prelu %a, %b": (lambda a, b: np.where(a < 0, a * b, a), ["fp16", "fp32"]),
    "and %a, %b": (lambda a, b: (unsigned(a) & unsigned(b)).view(a.dtype), ["fp32"]),
    "or %a, %b": (np.bitwise_or, ["int64"]),
    "xor %a, %b": (np.bitwise_xor, ["uint8"]),
    "not %a": (lambda a, b: ~a, ["int16"]),
}


@pytest.mark.parametrize(("op", "dtype"), [(op, dtype) for op, (_, dtypes) in EXACT.items() for dtype in dtypes])
def test_exact_ops(rng, op, dtype):
    sources, masks = random_sources(rng, dtype), random_masks(rng)
    assert_same_bits(apply(f"%r = vf.{op}, %m", dtype, sources, masks), zeroed(EXACT[op][0](*sources), masks))


@pytest.mark.parametrize(("dtype", "processor"), [("fp16", None), ("fp32", Processor())])
@pytest.mark.parametrize(("op", "formula"), [("exp", np.exp), ("ln", np.log)])
def test_functions_are_within_one_ulp(rng, op, formula, dtype, processor):
    (a,), masks = random_sources(rng, dtype, 1, 96), random_masks(rng, 96)
    a[-2] = rng.normal(1, 0.01, a.shape[1])
    actual = apply(f"%r = vf.{op} %a, %m", dtype, [a], masks, processor=processor)
    expected = zeroed(formula(a.astype(np.float64)).astype(a.dtype), masks)
    finite = np.isfinite(expected)
    assert_same_bits(actual[~finite], expected[~finite])
    assert np.abs(unsigned(actual).astype(np.int64) - unsigned(expected))[finite].max() <= 1


@pytest.mark.parametrize("dtype", ["fp16", "fp32"])
@pytest.mark.parametrize("base", [2, 10])
def test_other_logarithms_multiply_the_rounded_natural_one(rng, base, dtype):
    (a,), masks = random_sources(rng, dtype, 1), random_masks(rng)
    expected = np.log(a.astype(np.float64)).astype(a.dtype) * a.dtype.type(1 / np.log(base))
    actual = apply(f"%r = vf.log{base} %a, %m", dtype, [a], masks)
    assert_same_bits(actual, zeroed(expected, masks))


def fused(a, b, c):
    """Of the neighbours of the fp64 result, the one nearest to the exact result; on a tie, the even one."""
    result = (a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)).astype(a.dtype)
    for place in zip(*np.nonzero(np.isfinite(result) & (result != 0)), strict=True):
        exact = Fraction(float(a[place])) * Fraction(float(b[place])) + Fraction(float(c[place]))
        near = [(np.array([int(unsigned(result)[place]) + step], unsigned(a).dtype)) for step in (-1, 0, 1)]
        near = [
            (abs(Fraction(float(it.view(a.dtype)[0])) - exact), it[0] % 2, it[0])
            for it in near
            if np.isfinite(it.view(a.dtype)[0])
        ]
        unsigned(result)[place] = min(near)[2]
    return result


@pytest.mark.parametrize(("dtype", "bits"), [("fp16", 11), ("bf16", 8), ("fp32", 24)])
def test_multiply_add_rounds_once(rng, dtype, bits):
    (a, b, c), masks = random_sources(rng, dtype, 3, 9), random_masks(rng, 9)
    # These products lie halfway between two numbers, so that the sign of a tiny addend decides.
    a[6, :4], b[6, :4] = 1024 + 2.0 ** (11 - bits) * np.array([1, 1, 3, 3]), 1.5
    c[6, :4] = np.ones(4, unsigned(c).dtype).view(c.dtype) * np.array([1, -1, 1, -1], c.dtype)
    actual = apply("%r = vf.mul_add_dst %a, %b, %m, %c", dtype, [a, b, c], masks, processor=Processor())
    assert_same_bits(actual, zeroed(fused(a, b, c), masks))


def test_mul_dst_add_wraps_and_merges(rng):
    (a, b, c), masks = random_sources(rng, "int16", 3), random_masks(rng)
    actual = apply("%r = vf.mul_dst_add %a, %b, %m, %c, mode = MERGING", "int16", [a, b, c], masks)
    assert_same_bits(actual, np.where(lanes_of(masks, "int16"), c * a + b, c))


@pytest.mark.parametrize(("dtype", "wide"), [("int32", np.int64), ("uint32", np.uint64)])
def test_mull(rng, dtype, wide):
    (a, b), masks = random_sources(rng, dtype), random_masks(rng)
    product = a.astype(wide) * b.astype(wide)
    for results, word in (("%r, %high", product), ("%low, %r", product >> 32)):
        assert_same_bits(
            apply(f"{results} = vf.mull %a, %b, %m", dtype, [a, b], masks), zeroed(word.astype(a.dtype), masks)
        )


@pytest.mark.parametrize(("op", "first", "formula"), [("addc", "ALLF", np.add), ("subc", "ALL", np.subtract)])
def test_carries_chain_to_64_bits(rng, op, first, formula):
    sources = random_sources(rng, "uint64")
    body = f"""
      %none = vf.create_mask pattern = {first}
      %alow, %ahigh = vf.de_interleave %a, %a, dtype = uint32
      %blow, %bhigh = vf.de_interleave %b, %b, dtype = uint32
      %carry, %low = vf.{op} %alow, %blow, %none, %m
      %last, %high = vf.{op} %ahigh, %bhigh, %carry, %m
      %r, %rest = vf.interleave %low, %high"""
    assert_same_bits(apply(body, "uint64", sources, EVERY_LANE.repeat(24, 0)), formula(*sources))


def test_inactive_lanes_carry_nothing(rng):
    (a, b), masks = random_sources(rng, "uint32"), random_masks(rng)
    expected = np.zeros_like(masks)
    expected[:, ::4] = masks[:, ::4] & (a.astype(np.int64) + b + 1 >= 2**32)
    actual = apply("%r, %sum = vf.addc %a, %b, %m, %m", "uint32", [a, b], masks, "mask")
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
@pytest.mark.parametrize(("op", "formula"), [("shift_left", np.left_shift), ("shift_right", np.right_shift)])
def test_shifts(rng, op, formula, dtype):
    (a, b), masks = random_sources(rng, dtype), random_masks(rng)
    b[:8] = rng.integers(0, 70, b[:8].shape)
    assert_same_bits(apply(f"%r = vf.{op} %a, %b, %m", dtype, [a, b], masks), zeroed(formula(a, b), masks))


@pytest.mark.parametrize(("count", "effective"), [(3, 3), (256, 8), (-1, 8)])
def test_shift_of_other_lanes_by_a_scalar(rng, count, effective):
    (a,), masks = random_sources(rng, "fp32", 1), random_masks(rng)
    actual = apply("%r = vf.shift_right %a, %s, %m, dtype = uint8", "fp32", [a], masks, "uint8", count)
    assert_same_bits(actual, zeroed(a.view(np.uint8) >> effective, masks))


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("and %x, %y, %m", np.logical_and),
        ("or %x, %y, %m", np.logical_or),
        ("xor %x, %y, %m", np.logical_xor),
        ("not %x, %m", lambda x, y: ~x),
        ("move %x, preg = %m", lambda x, y: x),
    ],
)
def test_logic_on_masks(rng, op, formula):
    sources, masks = random_sources(rng, "uint8"), random_masks(rng)
    actual = apply(f"%x = vf.load_mask %pa\n%y = vf.load_mask %pb\n%r = vf.{op}", "uint8", sources, masks, "mask")
    x, y = np.unpackbits(sources[..., :32], axis=-1, bitorder="little").astype(bool)
    np.testing.assert_array_equal(actual, formula(x, y) & masks)
