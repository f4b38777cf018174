"""Conversions: which lanes take part, and by which rules. The arithmetic is in `formats`."""

from pypto_ir.dialects.vf import conversions as vf
from pypto_ir.dialects.vf.modes import CastLayout, SaturateMode, VFRoundMode
from pypto_ir.dialects.vf.registers import element_of
from pypto_ir.sim.native import formats
from pypto_ir.sim.native.builder import Value, zero
from pypto_ir.sim.native.lowering import Lowering, lowers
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

    def active(self, mask: Value, source: DType) -> Value:
        """The reference names the bit of the source's lane, and Ascend C's that of the wider lane. Either counts."""
        e = self._e
        bits = e.op("and_", e.lanes(mask, 8 * self._nbytes), 1 | 1 << self._shift(source))
        return e.compare(bits, "!=", 0)


def _rules(e: Lowering, target: DType, rounding: VFRoundMode | None, saturate: SaturateMode | None) -> formats.Rules:
    by_control = e.saturation.floats if target.is_float() else e.saturation.integers
    saturates = by_control if saturate is None else saturate is SaturateMode.ON
    rounding = rounding or _DEFAULT_ROUNDING.get(target, VFRoundMode.CAST_RINT)
    return formats.Rules(rounding, saturates, e.saturation.keeps_nan)


@lowers(vf.AsTypeOp)
def astype(e: Lowering, op: vf.AsTypeOp) -> Value:
    source = element_of(op.src)
    groups = _Groups(e, source, op.dtype, op.layout)
    rules = _rules(e, op.dtype, op.round_mode, op.saturate)
    result = groups.register(formats.convert(e, groups.elements(e[op.src], source), source, op.dtype, rules), op.dtype)
    inactive = zero(result.type) if op.target is None else e.bitcast(e[op.target], result.type)
    return e.select(groups.active(e[op.preg], source), result, inactive)


@lowers(vf.MulsCastOp)
def muls_cast(e: Lowering, op: vf.MulsCastOp) -> Value:
    product = e.fmul(e.numbers(op.src, DType.FP32), e.numbers(op.scalar, DType.FP32))
    halves = formats.from_float(e, product, op.dtype, _rules(e, op.dtype, VFRoundMode.CAST_ROUND, None))
    return e.masked(_Groups(e, DType.FP32, op.dtype, op.layout).register(halves, op.dtype), op.preg)


@lowers(vf.TruncateOp)
def truncate(e: Lowering, op: vf.TruncateOp) -> Value:
    dtype = element_of(op.src)
    return e.masked(e.encode(formats.truncate(e, e.numbers(op.src, dtype)), dtype), op.preg, op.target)
