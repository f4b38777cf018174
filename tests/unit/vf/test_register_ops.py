"""Each register op against a NumPy formula."""

import operator

import numpy as np
import pytest
from support.vf_ir import (
    FLOATS,
    INTEGERS,
    apply,
    assert_same_bits,
    host,
    lanes_of,
    random_masks,
    random_sources,
    unsigned,
)

from pypto_ir.sim.llvm.jit import Processor

PLAIN_CPU = Processor()


def divide(a, b):
    if a.dtype.kind not in "iu":
        return a / b
    exact = [
        -1 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
        for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)
    ]
    return np.array([value % 2**64 for value in exact], np.uint64).astype(a.dtype).reshape(a.shape)


def maximum(a, b):
    both_zero = (a == 0) & (b == 0)
    return np.where(both_zero, a + b, np.maximum(a, b))


def minimum(a, b):
    both_zero = (a == 0) & (b == 0)
    return np.where(both_zero, -(-a - b), np.minimum(a, b))


BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": divide, "max": maximum, "min": minimum}
SOME_DTYPES = ["int8", "uint16", "int32", "uint64", *FLOATS]


def zeroed(values, active):
    return np.where(active, values, np.zeros_like(values))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in BINARY for dtype in (INTEGERS + FLOATS if name == "max" else SOME_DTYPES)],
)
def test_binary(rng, name, dtype):
    sources, masks = random_sources(rng, dtype), random_masks(rng)
    actual = apply(f"%r = vf.{name} %a, %b, %m", dtype, sources, masks)
    assert_same_bits(actual, zeroed(BINARY[name](*sources), lanes_of(masks, dtype)))


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_every_half_on_a_cpu_without_extensions(rng, dtype):
    masks = np.ones((128, 256), bool)
    for half in np.arange(2**16, dtype=np.uint16).view(host(dtype)).reshape(4, 128, 128):
        other = rng.normal(0, 2, half.shape).astype(half.dtype)
        actual = apply("%r = vf.mul %a, %b, %m", dtype, [half, other], masks, processor=PLAIN_CPU)
        assert_same_bits(actual, half * other)


def test_merging_keeps_the_target(rng):
    sources, masks = random_sources(rng, "fp16", 3), random_masks(rng)
    actual = apply("%r = vf.add %a, %b, %m, mode = MERGING, target = %c", "fp16", sources, masks)
    assert_same_bits(actual, np.where(lanes_of(masks, "fp16"), sources[0] + sources[1], sources[2]))


@pytest.mark.parametrize(
    ("dtype", "scalar", "converted"),
    [
        ("fp16", 0.1, 0.1),
        ("bf16", -3, -3),
        ("int64", 2**60 + 1, 2**60 + 1),
        ("uint8", 259, 3),
        ("int16", 1e9, 32767),
        ("int16", -2.7, -2),
        ("int16", float("nan"), 0),
    ],
)
def test_scalars_convert_to_the_lanes(rng, dtype, scalar, converted):
    sources, masks = random_sources(rng, dtype, 1), random_masks(rng)
    actual = apply(f"%r = vf.full %s, preg = %m, dtype = {dtype}", dtype, sources, masks, scalar=scalar)
    assert_same_bits(actual, zeroed(np.full_like(sources[0], converted), lanes_of(masks, dtype)))


@pytest.mark.parametrize(("pos", "lane"), [("LOWEST", 0), ("HIGHEST", -1)])
def test_full_from_a_lane(rng, pos, lane):
    (a, b), masks = random_sources(rng, "int16"), random_masks(rng)
    actual = apply(f"%r = vf.full %a, preg = %m, mode = MERGING, pos = {pos}, target = %b", "int16", [a, b], masks)
    assert_same_bits(actual, np.where(lanes_of(masks, "int16"), a[:, [lane]], b))


@pytest.mark.parametrize("processor", [None, PLAIN_CPU])
def test_exp_is_within_one_ulp(rng, processor):
    a = rng.uniform(-110, 90, (200, 64)).astype(np.float32)
    a[:50] /= 100
    a[-1, :8] = [np.nan, np.inf, -np.inf, 0, 88.72, 88.73, -103.9, -3e38]
    actual = apply(
        "%r = vf.exp_sub %a, %b, %m", "fp32", [a, np.zeros_like(a)], np.ones((200, 256), bool), processor=processor
    )
    expected = np.exp(a.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(a))
    assert np.abs(actual.view(np.int32) - expected.view(np.int32))[~np.isnan(a)].max() <= 1
    assert actual[-1, 1:4].tolist() == [np.inf, 0, 1]


@pytest.mark.parametrize(("layout", "first"), [("ZERO", 0), ("ONE", 1)])
def test_exp_sub_widens_half(rng, layout, first):
    sources, masks = random_sources(rng, "fp16"), random_masks(rng)
    actual = apply(f"%r = vf.exp_sub %a, %b, %m, layout = {layout}", "fp16", sources, masks, "fp32")
    a, b = sources[:, :, first::2].astype(np.float32)
    expected = zeroed(np.exp((a - b).astype(np.float64)).astype(np.float32), lanes_of(masks, "fp32"))
    np.testing.assert_allclose(actual, expected, rtol=2e-7, atol=2e-45)


def as_mask(active):
    bits = np.zeros((*active.shape[:-1], 256), bool)
    bits[..., :: 256 // active.shape[-1]] = active
    return bits


@pytest.mark.parametrize("dtype", ["uint8", "bf16", "int64"])
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_compare(rng, name, dtype):
    sources, masks = random_sources(rng, dtype), random_masks(rng)
    actual = apply(f"%r = vf.{name} %a, %b, %m", dtype, sources, masks, "mask")
    np.testing.assert_array_equal(actual, as_mask(getattr(operator, name)(*sources) & lanes_of(masks, dtype)))


def test_compare_with_a_scalar_at_another_width(rng):
    sources, masks = random_sources(rng, "uint16", 1), random_masks(rng)
    actual = apply("%r = vf.gt %a, %s, %m, cmp_dtype = uint8", "uint16", sources, masks, "mask", scalar=130)
    np.testing.assert_array_equal(actual, (sources[0].view(np.uint8) > 130) & masks)


@pytest.mark.parametrize("dtype", ["int8", "fp16", "int64"])
def test_select(rng, dtype):
    sources, masks = random_sources(rng, dtype), random_masks(rng)
    assert_same_bits(
        apply("%r = vf.select %a, %b, %m", dtype, sources, masks), np.where(lanes_of(masks, dtype), *sources)
    )


def test_select_between_masks(rng):
    (a, b), masks = random_sources(rng, "uint8"), random_masks(rng)
    body = """
      %all = vf.create_mask dtype = uint8
      %x = vf.lt %a, %b, %all
      %y = vf.gt %a, %s, %all
      %r = vf.select %x, %y, %m"""
    np.testing.assert_array_equal(apply(body, "uint8", [a, b], masks, "mask", 9), np.where(masks, a < b, a > 9))


@pytest.mark.parametrize(
    ("pattern", "dtype", "lanes"),
    [
        ("ALL", "fp32", slice(None)),
        ("ALLF", "fp32", slice(0)),
        ("VL3", "fp16", slice(3)),
        ("VL128", "int64", slice(None)),
        ("M3", "int8", slice(None, None, 3)),
        ("M4", "fp16", slice(None, None, 4)),
        ("H", "fp32", slice(32)),
        ("Q", "int8", slice(64)),
    ],
)
def test_create_mask(rng, pattern, dtype, lanes):
    active = np.zeros(256 // host(dtype).itemsize, bool)
    active[lanes] = True
    body = f"%r = vf.create_mask pattern = {pattern}, dtype = {dtype}"
    np.testing.assert_array_equal(
        apply(body, dtype, random_sources(rng, dtype, 1), random_masks(rng), "mask")[0], as_mask(active)
    )


@pytest.mark.parametrize("dtype", ["int8", "fp32"])
@pytest.mark.parametrize(("count", "live"), [(0, 0), (5, 5), (255, 255), (70_000, 256), (0xFFFFFFFF, 256), (-1, 256)])
def test_update_mask(rng, dtype, count, live):
    body = f"%r = vf.update_mask %s, dtype = {dtype}"
    actual = apply(body, dtype, random_sources(rng, dtype, 1), random_masks(rng), "mask", count)
    np.testing.assert_array_equal(actual[0], as_mask(np.arange(256 // host(dtype).itemsize) < live))


@pytest.mark.parametrize("datablock", [False, True])
@pytest.mark.parametrize(
    ("dtype", "total"), [("fp32", "fp32"), ("fp16", "fp16"), ("int16", "int32"), ("uint32", "uint32")]
)
def test_reduce_sum(rng, dtype, total, datablock):
    sources, masks = random_sources(rng, dtype, 1), random_masks(rng)
    actual = apply(f"%r = vf.reduce_sum %a, %m, datablock = {str(datablock).lower()}", dtype, sources, masks, total)
    sums = zeroed(sources[0], lanes_of(masks, dtype)).astype(np.float32 if dtype in FLOATS else host(total))
    while sums.shape[1] > (8 if datablock else 1):
        sums = sums[:, ::2] + sums[:, 1::2]
    expected = np.zeros_like(actual)
    expected[:, : sums.shape[1]] = sums
    assert_same_bits(actual, expected)


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "int16", "uint32", "int64"])
@pytest.mark.parametrize("name", ["max", "min"])
def test_reduce_to_extreme(rng, name, dtype):
    (a,), masks = random_sources(rng, dtype, 1), random_masks(rng)
    active = lanes_of(masks, dtype)
    lowest, highest = (-np.inf, np.inf) if dtype in FLOATS else (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max)
    best, place, worst = (np.max, np.argmax, lowest) if name == "max" else (np.min, np.argmin, highest)
    a[1] = worst
    candidates, expected = np.where(active, a, a.dtype.type(worst)), np.zeros_like(a)
    expected[:, 0] = best(candidates, axis=1)
    unsigned(expected)[:, 1] = [
        np.flatnonzero(on)[place(row[on])] if on.any() else 0 for row, on in zip(a, active, strict=True)
    ]
    assert_same_bits(apply(f"%r = vf.reduce_{name} %a, %m", dtype, [a], masks), expected)

    expected[:, :8] = best(candidates.reshape(len(a), 8, -1), axis=2)
    np.testing.assert_array_equal(apply(f"%r = vf.reduce_{name} %a, %m, datablock = true", dtype, [a], masks), expected)


def test_reduce_max_prefers_positive_zero(rng):
    a = np.full((1, 64), -0.0, np.float32)
    a[0, 40] = 0.0
    actual = apply("%r = vf.reduce_max %a, %m", "fp32", [a], np.ones((1, 256), bool))
    assert unsigned(actual)[0, :2].tolist() == [0, 40]


@pytest.mark.parametrize("dtype", ["fp16", "fp32"])
def test_pair_reduce_sum(rng, dtype):
    (a,), masks = random_sources(rng, dtype, 1), random_masks(rng)
    terms = zeroed(a, lanes_of(masks, dtype))
    sums = terms[:, ::2] + terms[:, 1::2]
    assert_same_bits(apply("%r = vf.pair_reduce_sum %a, %m", dtype, [a], masks), np.hstack([sums, np.zeros_like(sums)]))
