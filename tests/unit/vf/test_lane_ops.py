"""The register ops that move or count lanes, against NumPy formulas."""

import numpy as np
import pytest
from support.vf_ir import apply, assert_same_bits, host, lanes_of, random_masks, random_sources


def bits_of(registers):
    return np.unpackbits(registers.view(np.uint8), axis=-1, bitorder="little").astype(bool)


WEAVES = {
    "interleave": lambda a, b: np.split(np.stack([a, b], 2).reshape(len(a), -1), 2, axis=1),
    "de_interleave": lambda a, b: [np.hstack([a, b])[:, first::2].copy() for first in (0, 1)],
}


@pytest.mark.parametrize("dtype", ["uint8", "fp16", "int64"])
@pytest.mark.parametrize("op", WEAVES)
def test_weaving(rng, op, dtype):
    sources, masks = random_sources(rng, dtype), random_masks(rng)
    for results, expected in zip(("%r, %q", "%q, %r"), WEAVES[op](*sources), strict=True):
        assert_same_bits(apply(f"{results} = vf.{op} %a, %b", dtype, sources, masks), expected.copy())


@pytest.mark.parametrize("op", WEAVES)
def test_masks_weave_in_whole_lanes(rng, op):
    (a,), masks = random_sources(rng, "uint8", 1), random_masks(rng)
    actual = apply(f"%x = vf.load_mask %pa\n%q, %r = vf.{op} %x, %m, dtype = fp32", "uint8", [a], masks, "mask")
    _, expected = WEAVES[op](bits_of(a)[:, :256].copy().view(np.uint32), masks.view(np.uint32))
    np.testing.assert_array_equal(actual, expected.copy().view(bool))


@pytest.mark.parametrize(
    ("wide", "narrow", "part"),
    [("int16", "uint8", "LOWER"), ("uint32", "uint16", "UPPER"), ("int64", "uint32", "UPPER")],
)
def test_pack(rng, wide, narrow, part):
    (a,), masks = random_sources(rng, wide, 1), random_masks(rng)
    halves = [a.astype(host(narrow)), np.zeros(a.shape, host(narrow))]
    actual = apply(f"%r = vf.pack %a, part = {part}, dtype = {narrow}", wide, [a], masks, narrow)
    assert_same_bits(actual, np.hstack(halves if part == "LOWER" else halves[::-1]))


@pytest.mark.parametrize(
    ("narrow", "wide", "part"), [("int8", "int16", "LOWER"), ("uint16", "uint32", "UPPER"), ("int32", "int64", "UPPER")]
)
def test_unpack(rng, narrow, wide, part):
    (a,), masks = random_sources(rng, narrow, 1), random_masks(rng)
    actual = apply(f"%r = vf.unpack %a, part = {part}", narrow, [a], masks, wide)
    assert_same_bits(actual, np.split(a, 2, axis=1)[part == "UPPER"].astype(host(wide)))


@pytest.mark.parametrize(("part", "half"), [("LOWER", slice(128)), ("UPPER", slice(128, 256))])
def test_packing_masks(rng, part, half):
    sources, masks = random_sources(rng, "uint8", 1), random_masks(rng)
    packed, unpacked = np.zeros((2, *masks.shape), bool)
    packed[:, half], unpacked[:, ::2] = masks[:, ::2], masks[:, half]
    for op, expected in (("pack", packed), ("unpack", unpacked)):
        np.testing.assert_array_equal(
            apply(f"%r = vf.{op} %m, part = {part}", "uint8", sources, masks, "mask"), expected
        )


@pytest.mark.parametrize("dtype", ["int8", "fp32", "uint64"])
def test_squeeze(rng, dtype):
    (a,), masks = random_sources(rng, dtype, 1), random_masks(rng)
    expected = np.zeros_like(a)
    for row, values, active in zip(expected, a, lanes_of(masks, dtype), strict=True):
        row[: active.sum()] = values[active]
    assert_same_bits(apply("%r = vf.squeeze %a, %m", dtype, [a], masks), expected)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_unsqueeze(rng, dtype):
    sources, masks = random_sources(rng, dtype, 1), random_masks(rng)
    active = lanes_of(masks, dtype)
    actual = apply(f"%r = vf.unsqueeze %m, {dtype}", dtype, sources, masks)
    assert_same_bits(actual, (active.cumsum(axis=1) - active).astype(host(dtype)))


@pytest.mark.parametrize(
    ("dtype", "start", "order"),
    [("int8", 100, "INCREASE"), ("fp16", 2000, "INCREASE"), ("fp32", -0.5, "DECREASE"), ("int64", 2**40, "DECREASE")],
)
def test_arange(rng, dtype, start, order):
    sources, masks = random_sources(rng, dtype, 1), random_masks(rng)
    actual = apply(f"%r = vf.arange %s, {dtype}, index_order = {order}_ORDER", dtype, sources, masks, scalar=start)
    rising = (start + np.arange(actual.shape[1])).astype(host(dtype))
    assert_same_bits(actual[0], rising if order == "INCREASE" else rising[::-1].copy())


@pytest.mark.parametrize("kind", ["FREQUENCY", "ACCUMULATE"])
@pytest.mark.parametrize("half", [0, 1])
def test_histograms(rng, half, kind):
    (a, old), masks = random_sources(rng, "uint16"), random_masks(rng)
    a[-2] = 0x8080
    body = f"%r = vf.histograms %a, %m, %b, bin_type = BIN{half}, hist_type = {kind}"
    counts = np.array([np.bincount(row[on], minlength=256) for row, on in zip(a.view(np.uint8), masks, strict=True)])
    counts = np.split(counts if kind == "FREQUENCY" else counts.cumsum(axis=1), 2, axis=1)[half]
    assert_same_bits(apply(body, "uint16", [a, old], masks), old + counts.astype(np.uint16))


@pytest.mark.parametrize(("dtype", "offset"), [("fp16", 15), ("uint32", 0), ("uint32", 31)])
def test_mask_from_the_bits_of_a_register(rng, dtype, offset):
    (a,), masks = random_sources(rng, dtype, 1), random_masks(rng)
    actual = apply(f"%r = vf.mask_gen_with_reg_tensor %a, offset = {offset}", dtype, [a], masks, "mask")
    np.testing.assert_array_equal(
        actual, np.split(bits_of(a).repeat(a.itemsize, axis=1), 8 * a.itemsize, axis=1)[offset]
    )
