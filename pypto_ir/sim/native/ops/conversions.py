"""Conversions: which lanes take part, and by which rules. The arithmetic is in `formats`."""

from pypto_ir.dialects.tile.conversions import KEEPS_NAN, WRAPS_BEYOND_INT32
from pypto_ir.dialects.vf import conversions as vf
from pypto_ir.dialects.vf.modes import CastLayout, SaturateMode, VFRoundMode
from pypto_ir.dialects.vf.registers import FLOATS, element_of
from pypto_ir.sim.llvm.builder import Value, zero
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.sim.numerics import lanes as formats
from pypto_ir.sim.numerics.lanes import Rules
from pypto_ir.target import DType

_DEFAULT_ROUNDING = {DType.HF8: VFRoundMode.CAST_ROUND, DType.FP8E8M0: VFRoundMode.CAST_TRUNC}


class _Groups:
    """A register as groups of bytes that each convert one element, or one pair where a dtype has four bits."""

    def __init__(self, e: Lowering, source: DType, target: DType, layout: CastLayout) -> None:
        self._e, self._layout = e, layout
        self._elements = 2 if 4 in (source.width, target.width) else 1
        self._nbytes = max(source.nbytes(self._elements), target.nbytes(self._elements))

    def _shift(self, dtype: DType) -> int:
        bits = dtype.width * self._elements
        return bits * self._layout.value % (8 * self._nbytes)

    def elements(self, register: Value, dtype: DType) -> Value:
        e = self._e
        part = e.resize(
            e.op("lshr", e.lanes(register, 8 * self._nbytes), self._shift(dtype)), dtype.width * self._elements
        )
        if dtype.width == 4:
            pairs = e.resize(part, 16)
            return e.op("and_", e.lanes(e.or_(pairs, e.op("shl", pairs, 4)), 8), 0xF)
        return e.lanes(part, dtype.width)

    def register(self, elements: Value, dtype: DType) -> Value:
        e = self._e
        if dtype.width == 4:
            pairs = e.lanes(e.op("and_", elements, 0xF), 16)
            part = e.resize(e.or_(pairs, e.op("lshr", pairs, 4)), 8)
        else:
            part = e.lanes(elements, dtype.width * self._elements)
        return e.op("shl", e.resize(part, 8 * self._nbytes), self._shift(dtype))

    def active(self, mask: Value, source: DType, result: Value) -> Value:
        """The reference names the bit of the source's lane, and Ascend C's that of the wider lane. Either counts."""
        e, groups = self._e, self._e.lanes(mask, 8 * self._nbytes)
        wider, own = (e.compare(e.op("and_", groups, 1 << shift), "!=", 0) for shift in (0, self._shift(source)))
        if self._shift(source):
            # The two readings also differ in the last lane of an odd tail, which holds no element.
            cause = "sources disagree on whether the mask selects lanes of the source or of the result"
            changed = e.and_(e.xor(wider, own), e.compare(result, "!=", 0))
            one_is_empty = e.xor(e.any(wider), e.any(own))
            e.unsettled_if(e.and_(one_is_empty, e.any(changed)), f"{cause}; make it with the source's dtype, {source}")
        return e.or_(wider, own)

    def in_active(self, flags: Value, active: Value) -> Value:
        """Keep the flags of those elements whose group is active."""
        return self._e.and_(flags, self._e.shuffle(active, (at // self._elements for at in range(flags.type.count))))


def _rules(e: Lowering, target: DType, rounding: VFRoundMode | None, saturate: SaturateMode | None) -> Rules:
    by_control = e.saturation.floats if target.is_float() else e.saturation.integers
    saturates = by_control if saturate is None else saturate is SaturateMode.ON
    rounding = rounding or _DEFAULT_ROUNDING.get(target, VFRoundMode.CAST_RINT)
    return Rules(rounding, saturates, e.saturation.keeps_nan)


def _saturation_matters(e: Lowering, bits: Value, result: Value, source: DType, target: DType, rules: Rules) -> Value:
    """Flag the elements that would convert differently under the other choice of saturation."""
    if target in (DType.FP16, DType.BF16) and not rules.saturates:
        # Only an infinity or a NaN differs, and to find those is cheaper than to convert again.
        infinity = 0x7C00 if target is DType.FP16 else 0x7F80
        differs = e.compare(e.op("and_", result, infinity), "==", infinity)
    else:
        other = formats.convert(e, bits, source, target, rules._replace(saturates=not rules.saturates))
        differs = e.compare(other, "!=", result)
    if source not in FLOATS:
        return differs
    # Kernels convert undefined lanes that nobody reads. Those hold a NaN whose leading bits are all set.
    leading = (1 << source.width - 1) - (1 << source.width - 16)
    return e.and_(differs, e.compare(e.op("and_", bits, leading), "!=", leading))


def _saturation_doubt(e: Lowering, target: DType, saturate: SaturateMode | None, fix: str) -> str | None:
    """Say why it is not settled whether an op saturates, if it is not."""
    cause = f"a lane is out of range for {target}, and sources disagree on whether"
    if saturate is None:
        return f"{cause} it saturates by default; {fix}" if e.saturation.overrides is None else None
    conflicts = e.saturation.overrides and _rules(e, target, None, None).saturates != (saturate is SaturateMode.ON)
    return f"{cause} CTRL overrides `saturate`; make them agree, or clear bit 60" if conflicts else None


def _is_inexact(e: Lowering, bits: Value, source: DType, target: DType) -> Value:
    down, up = (
        formats.convert(e, bits, source, target, Rules(mode))
        for mode in (VFRoundMode.CAST_FLOOR, VFRoundMode.CAST_CEIL)
    )
    return e.compare(down, "!=", up)


def _as_tile_cast(e: Lowering, op: vf.AsTypeOp, groups: _Groups, bits: Value, converted: Value) -> Value:
    """Give the results and the warning of `tile.cast` for a NaN, and for a huge value that wraps."""
    source = element_of(op.src)
    magnitude = e.op("and_", e.lanes(e.decode(bits, source), 32), 0x7FFF_FFFF)
    if op.dtype.is_float():
        doubtful, doubt = e.compare(magnitude, "==", 0x7FC0_0000), KEEPS_NAN
        converted = e.where(e.compare(magnitude, ">", 0x7F80_0000), (1 << op.dtype.width - 1) - 1, converted)
    else:
        is_huge = e.compare(magnitude, ">=", 0x4F00_0000)
        doubtful, doubt = e.and_(is_huge, e.compare(magnitude, "<=", 0x7F80_0000)), WRAPS_BEYOND_INT32
        converted = e.where(e.compare(magnitude, "==", 0x7F80_0000), 0, converted)
    active = groups.active(e[op.preg], source, converted)
    e.unsettled_if(groups.in_active(doubtful, active), f"this cast from {source} to {op.dtype} {doubt}")
    return converted


@lowers(vf.AsTypeOp)
def astype(e: Lowering, op: vf.AsTypeOp) -> Value:
    source = element_of(op.src)
    groups = _Groups(e, source, op.dtype, op.layout)
    rules = _rules(e, op.dtype, op.round_mode, op.saturate)
    bits = groups.elements(e[op.src], source)
    converted = formats.convert(e, bits, source, op.dtype, rules)
    if vf.OF_TILE_CAST in op.attributes and source in FLOATS:
        converted = _as_tile_cast(e, op, groups, bits, converted)
    result = groups.register(converted, op.dtype)
    active = groups.active(e[op.preg], source, result)
    doubt = _saturation_doubt(e, op.dtype, op.saturate, "pass `saturate=`")
    if doubt and vf.can_saturate(source, op.dtype):
        e.unsettled_if(
            groups.in_active(_saturation_matters(e, bits, converted, source, op.dtype, rules), active), doubt
        )
    if op.round_mode is VFRoundMode.CAST_HYBRID or op.dtype is DType.FP8E8M0:
        fix = "use CAST_ROUND" if op.dtype is DType.HF8 else "clear the mantissa first"
        inexact = groups.in_active(_is_inexact(e, bits, source, op.dtype), active)
        e.unsettled_if(inexact, f"no source says how this conversion rounds, and a lane is not exact; {fix}")
    inactive = zero(result.type) if op.target is None else e.bitcast(e[op.target], result.type)
    return e.select(active, result, inactive)


@lowers(vf.MulsCastOp)
def muls_cast(e: Lowering, op: vf.MulsCastOp) -> Value:
    product = e.fmul(e.numbers(op.src, DType.FP32), e.numbers(op.scalar, DType.FP32))
    rules = _rules(e, op.dtype, VFRoundMode.CAST_ROUND, None)
    halves = formats.from_float(e, product, op.dtype, rules)
    if doubt := _saturation_doubt(e, op.dtype, None, "choose with pl.set_saturation_flag"):
        e.unsettled_if(
            _saturation_matters(e, e.lanes(product, 32), halves, DType.FP32, op.dtype, rules), doubt, op.preg
        )
    return e.masked(_Groups(e, DType.FP32, op.dtype, op.layout).register(halves, op.dtype), op.preg)


@lowers(vf.TruncateOp)
def truncate(e: Lowering, op: vf.TruncateOp) -> Value:
    dtype = element_of(op.src)
    return e.masked(e.encode(formats.truncate(e, e.numbers(op.src, dtype)), dtype), op.preg, op.target)
