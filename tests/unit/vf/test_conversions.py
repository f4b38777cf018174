"""Conversions against exact arithmetic on the values that each format holds."""

import math
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from support.vf_ir import apply, assert_same_bits, host, lanes_of, random_masks, random_sources, unsigned

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.sim.llvm.jit import Processor
from pypto_ir.sim.numerics import convert
from pypto_ir.target import DType

vf = pl.Vf
MODES = ["RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD"]
PAIRS = """
int4>int16 int4>fp16 int4>bf16 int8>int16 int8>fp16 int8>int32 uint8>uint16 uint8>fp16 uint8>uint32 fp4e2m1>bf16
fp4e1m2>bf16 hf8>fp16 hf8>fp32 fp8e8m0>bf16 fp8e5m2>fp32 fp8e4m3fn>fp32 int16>int4 int16>uint8 int16>fp16 int16>int32
int16>uint32 int16>fp32 uint16>uint8 uint16>uint32 fp16>int4 fp16>int8 fp16>uint8 fp16>hf8 fp16>int16 fp16>bf16
fp16>int32 fp16>fp32 bf16>fp4e2m1 bf16>fp4e1m2 bf16>fp16 bf16>int32 bf16>fp32 int32>uint8 int32>int16 int32>uint16
int32>fp32 int32>int64 uint32>uint8 uint32>int16 uint32>uint16 fp32>hf8 fp32>fp8e5m2 fp32>fp8e4m3fn fp32>int16
fp32>fp16 fp32>bf16 fp32>int32 fp32>int64 int64>int32 int64>fp32
""".split()  # noqa: SIM905
EVERY_MODE = ["fp32>fp16", "fp32>int16", "int64>fp32"]
ALL = np.ones((1, 256), bool)


def hf8_magnitudes():
    """The prefix, then the exponent's sign and its magnitude without the leading 1, then the mantissa."""
    values = [0.0] + [2.0 ** (code - 23) for code in range(1, 8)] + [None] * 120
    for prefix, exponent_bits in {"0001": 0, "001": 1, "01": 2, "10": 3, "11": 4}.items():
        for rest in range(1 << 7 - len(prefix)):
            bits = format(rest, f"0{7 - len(prefix)}b")
            exponent = exponent_bits and int("1" + bits[1:exponent_bits], 2) * (-1 if bits[0] == "1" else 1)
            mantissa = bits[exponent_bits:]
            values[int(prefix + bits, 2)] = math.ldexp(int("1" + mantissa, 2), exponent - len(mantissa))
    return [math.inf if value == 1.5 * 2**15 else value for value in values]


def values_of(codes, dtype):
    """Python numbers, so that 64-bit integers stay exact."""
    if dtype == "int4":
        return [code - 16 * (code > 7) for code in codes.tolist()]
    if dtype in ("hf8", "fp4e1m2"):
        sizes = hf8_magnitudes() if dtype == "hf8" else [quarters / 4 for quarters in range(8)]
        table = [*sizes, math.nan if dtype == "hf8" else -0.0, *(-size for size in sizes[1:])]
        return [table[code] for code in codes.tolist()]
    with np.errstate(invalid="ignore"):
        return codes.view(host(dtype)).astype(np.float64 if DType(dtype).is_float() else host(dtype)).tolist()


@cache
def grid(dtype):
    """The finite magnitudes in order, and one step past them."""
    sizes = np.array(values_of(np.arange(1 << DType(dtype).width - 1, dtype=f"u{DType(dtype).nbytes()}"), dtype))
    sizes = np.sort(sizes[np.isfinite(sizes)])
    return np.append(sizes, 1.5 * sizes[-1] if dtype == "hf8" else 2 * sizes[-1] - sizes[-2])


def rises(size, below, above, below_is_odd, negative, mode):
    if size == below:
        return False
    past_half = 2 * (size - below) - (above - below)
    nearest = {"RINT": past_half > 0 or (past_half == 0 and below_is_odd), "ROUND": past_half >= 0}
    return {**nearest, "FLOOR": negative, "CEIL": not negative, "TRUNC": False, "ODD": not below_is_odd}[mode]


def on_steps(value, step, mode):
    count = int(abs(value) // step)
    count += rises(abs(value), count * step, count * step + step, count % 2, value < 0, mode)
    return -count * step if value < 0 else count * step


def as_integer(value, target, mode, saturates):
    span = 1 << DType(target).width
    low = -span // 2 * DType(target).is_signed()
    whole = 0 if math.isnan(value) else value if math.isinf(value) else on_steps(value, 1, mode)
    return min(max(whole, low), low + span - 1) if saturates or math.isinf(whole) else (whole - low) % span + low


def as_float(value, target, mode, saturates):
    if target == "fp32":
        return value if isinstance(value, float) else on_steps(value, 1 << max(0, abs(value).bit_length() - 24), mode)
    sizes, saturates = grid(target), saturates or target.startswith("fp4")
    if math.isnan(value):
        return 0.0 if saturates else value
    place = min(int(sizes.searchsorted(abs(value), "right")) - 1, len(sizes) - 2)
    size = sizes[place + rises(abs(value), sizes[place], sizes[place + 1], place % 2, value < 0, mode)]
    if size == sizes[-1] or math.isinf(value):
        size = sizes[-2] if saturates else math.nan if target == "fp8e4m3fn" else math.inf
    return 0.0 if target == "hf8" and not size else math.copysign(size, value)


def samples(rng, source, target):
    """1024 codes: random bits, ordinary numbers, edges, and numbers on and half way between those of the target."""
    if DType(source).width <= 8:
        return np.resize(np.arange(1 << DType(source).width, dtype=np.uint8), 1024)
    values = random_sources(rng, source, 1, 4 * host(source).itemsize).ravel()
    if DType(source).is_float():
        sizes = grid(target) if DType(target).is_float() and target != "fp32" else np.arange(300.0)
        places = np.append(rng.integers(0, len(sizes) - 1, 298), [0, len(sizes) - 2])
        ties = (sizes[places] + sizes[places + 1]) / 2 * rng.choice([-1, 1], 300)
        limits = [sign * 2.0**power for power in (3, 7, 8, 15, 31, 32, 63, 64) for sign in (-1, 1)]
        with np.errstate(over="ignore"):
            values[400:816] = np.concatenate([ties, sizes[places[-100:]], limits])
    else:
        precision = min(DType(source).width - 2, 11 if target == "fp16" else 24)
        values[400:700] = rng.integers(-(2 << precision), 2 << precision, 300) << DType(source).width - 2 - precision
    return unsigned(values)


def converted(codes, source, target, options, layout=0, processor=None):
    """Places each code in the lane that `layout` names, among other bits, and returns the results' codes."""
    widths = DType(source).width, DType(target).width
    pair = 2 if 4 in widths else 1
    size, (taken, given) = max(widths) * pair // 8, (width * pair // 8 for width in widths)
    packed = codes[::2] | codes[1::2] << 4 if widths[0] == 4 else codes
    groups = np.full((len(codes) // pair, size // taken, taken), 0xA5, np.uint8)
    groups[:, layout % (size // taken)] = packed.view(np.uint8).reshape(-1, taken)
    registers = groups.reshape(1, -1, 256)
    body = f"%r = vf.astype %a, %m, {target}, layout = {pl.CastLayout(layout).name}{options}"
    result = apply(body, source, registers, ALL.repeat(registers.shape[1], 0), "uint8", processor=processor)
    result = result.reshape(-1, size // given, given)
    assert not np.delete(result, layout % (size // given), axis=1).any()
    result = result[:, layout % (size // given)].ravel()
    return np.stack([result & 15, result >> 4], 1).ravel() if widths[1] == 4 else result.view(f"u{widths[1] // 8}")


def check(pair, mode, saturates, layout=0, processor=None):
    source, target = pair.split(">")
    codes = samples(np.random.default_rng(len(pair)), source, target)
    options = f", round_mode = CAST_{mode}, saturate = {'ON' if saturates else 'OFF'}"
    actual = values_of(converted(codes, source, target, options, layout, processor), target)
    formula = as_float if DType(target).is_float() else as_integer
    saturates = saturates or pair == "int16>uint32"
    expected = [formula(value, target, mode, saturates) for value in values_of(codes, source)]
    if formula is as_float:
        assert_same_bits(np.array(actual, float), np.array(expected, float))
    else:
        assert actual == expected


@pytest.mark.parametrize(("place", "pair"), list(enumerate(PAIRS)))
def test_each_pair_of_dtypes(place, pair):
    widths = [DType(dtype).width for dtype in pair.split(">")]
    check(pair, "ROUND" if "hf8" in pair else MODES[place % 5], place % 3 == 0, place % (max(widths) // min(widths)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pair", EVERY_MODE)
def test_each_rounding_mode(pair, mode):
    check(pair, mode, mode == "ROUND")


@pytest.mark.parametrize("pair", ["fp32>fp16", "fp32>hf8", "fp32>int64", "int64>fp32"])
def test_on_the_plainest_processor(pair):
    check(pair, "ROUND" if "hf8" in pair else "RINT", False, processor=Processor())


@pytest.mark.parametrize("target", ["bf16", "fp8e5m2", "fp8e4m3fn"])
def test_the_defaults_agree_with_ml_dtypes_and_the_tile_ops(target):
    values = samples(np.random.default_rng(0), "fp32", target).view(np.float32)
    actual = converted(unsigned(values), "fp32", target, "").view(host(target))
    with np.errstate(all="ignore"):
        assert_same_bits(actual, values.astype(host(target)))
        assert_same_bits(actual, convert(values, DType.FP32, DType(target), RoundMode.CAST_RINT))


def test_a_scale_keeps_the_exponent_or_rounds_it_up():
    values = np.resize([0, 2.0**-127, 1, 1.75, -6, 3e38, np.inf, np.nan], 128).astype(ml_dtypes.bfloat16)
    assert converted(unsigned(values), "bf16", "fp8e8m0", "")[:8].tolist() == [0, 0, 127, 127, 129, 254, 254, 255]
    rounded_up = converted(unsigned(values), "bf16", "fp8e8m0", ", round_mode = CAST_CEIL", 1)
    assert rounded_up[:8].tolist() == [0, 0, 127, 128, 130, 254, 254, 255]


def test_masks_zero_or_merge():
    rng = np.random.default_rng(0)
    (a, b), masks = random_sources(rng, "fp16"), random_masks(rng)
    merge = "%t = vf.bit_cast %b, fp32\n%r = vf.astype %a, %m, fp32, mode = MERGING, target = %t"
    with np.errstate(invalid="ignore"):
        even, odd = a[:, ::2].astype(np.float32), a[:, 1::2].astype(np.float32)
    assert_same_bits(apply(merge, "fp16", [a, b], masks, "fp32"), np.where(masks[:, ::4], even, b.view(np.float32)))
    actual = apply("%r = vf.astype %a, %m, fp32, layout = ONE", "fp16", [a], masks, "fp32")
    assert_same_bits(actual, np.where(masks[:, ::4] | masks[:, 2::4], odd, 0))


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp32"])
def test_truncate(dtype):
    rng = np.random.default_rng(1)
    sources, masks = random_sources(rng, dtype, 1), random_masks(rng)
    with np.errstate(invalid="ignore"):
        expected = np.where(lanes_of(masks, dtype), np.trunc(sources[0].astype(np.float32)), 0).astype(host(dtype))
    assert_same_bits(apply("%r = vf.truncate %a, %m", dtype, sources, masks), expected)


def test_muls_cast_rounds_ties_away():
    values, masks = samples(np.random.default_rng(2), "fp32", "fp16").view(np.float32), ALL.repeat(16, 0)
    masks[:, 8] = False
    with np.errstate(all="ignore"):
        halved = values / 2
        expected = np.array([as_float(value, "fp16", "ROUND", False) for value in (halved * 2).tolist()], np.float16)
    expected[2::64] = 0
    body = "%r = vf.muls_cast %a, %s, %m, layout = ONE"
    actual = apply(body, "fp32", halved.reshape(1, 16, 64), masks, "fp16", scalar=2.0).ravel()
    assert_same_bits(actual, np.stack([np.zeros_like(expected), expected], 1).ravel())


@pl.vector_function
def round_trip(src, dst, row, dtype, saturate):
    everything = vf.create_mask(dtype=pl.DT_FP32)
    narrow = vf.astype(vf.load_align(src, 0), everything, dtype=dtype, saturate=saturate)
    vf.store_align(dst + row * 64, vf.astype(narrow, everything, dtype=pl.DT_FP32), everything)


def test_ctrl_decides_for_the_calls_that_follow_it():
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[1, 64], pl.DT_FP32], out: pl.Tensor[[6, 64], pl.DT_FP32]):
        src = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32, pl.MemorySpace.Vec), addr=0)
        dst = pl.make_tile(pl.TileType([6, 64], pl.DT_FP32, pl.MemorySpace.Vec), addr=256)
        with pl.section_vector():
            pl.load(src, x, [0, 0])
            round_trip(src, dst, 0, pl.DT_INT16, None)
            pl.set_saturation_flag(mode=pl.SaturationFlagMode.CAST, enable=True)
            round_trip(src, dst, 1, pl.DT_INT16, None)
            round_trip(src, dst, 2, pl.DT_INT16, pl.SaturateMode.OFF)
            round_trip(src, dst, 3, pl.DT_FP8E4M3FN, None)
            pl.set_ctrl_spr(50, 50, 1)
            round_trip(src, dst, 4, pl.DT_FP8E4M3FN, None)
            pl.set_ctrl_spr(60, 60, 0)
            round_trip(src, dst, 5, pl.DT_INT16, None)
            pl.store(out, dst, [0, 0])

    out = np.zeros((6, 64), np.float32)
    kernel(np.resize(np.float32([65539, np.nan]), (1, 64)), out)
    np.testing.assert_array_equal(out[:, :2], [[3, 0], [32767, 0], [3, 0], [448, 0], [448, np.nan], [3, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("vf.astype %a, %m, int4", "cannot convert fp32 to int4; fp32 converts to int16, "),
        ("vf.astype %a, %m, fp16, layout = TWO", "fp32 to fp16 has no part TWO"),
        ("vf.astype %a, %m, fp16, round_mode = CAST_HYBRID", "only hf8 has CAST_HYBRID"),
        ("vf.muls_cast %a, %s, %m, dtype = bf16", "gives fp16, not bf16"),
    ],
)
def test_what_the_device_lacks_is_refused(call, message):
    with pytest.raises(pypto_ir.KernelError, match=message):
        apply(f"%r = {call}", "fp32", np.zeros((1, 1, 64), np.float32), ALL)
