"""The ops of the vector unit, and the broadcasting of their operands."""

from __future__ import annotations

import ast
from functools import partial

from xdsl.ir import SSAValue

from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.dialects.tile.selection import CompareMode
from pypto_ir.dialects.value import compute, data
from pypto_ir.dialects.value.types import flat_shape, value_spec, value_type
from pypto_ir.frontend import scalars
from pypto_ir.frontend.value.arrays import dtype_from, sizes
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.movement import made_shape
from pypto_ir.frontend.value.terms import Index
from pypto_ir.frontend.value.vocabulary import INCORE, scalar_dtype
from pypto_ir.frontend.values import Refusal, Scalar, Value, constant, describe
from pypto_ir.target import DType

_UNORDERED = ("add", "mul", "maximum", "minimum")
_EXPANDED = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "maximum": "max", "minimum": "min"}
_ROUNDINGS = {mode.removeprefix("CAST_").lower(): mode for mode in RoundMode}
_SATURATION = {None: None, "on": True, "off": False, 1: True, 0: False}


def _unary(kind: str, tr: InCoreTranslator, tile: Value, tmp: Value = None, *, high_precision: Value = False) -> Value:
    """Emit a unary op. `tmp` and `high_precision` change nothing, as the simulator is always precise."""
    return tr.tile(compute.UnaryOp, kind=kind, source=tr.as_tile(tile))


def _line_axis(line: Value, whole: Value) -> int | None:
    """Return the `dim` along which a tile of one column or one row broadcasts over another, if it does."""
    if scalars.is_number(line) or scalars.is_number(whole):
        return None
    (rows, cols), given = flat_shape(whole), flat_shape(line)
    return None if given == (rows, cols) else {(1, cols): 1, (rows, 1): 0}.get(given)


def _stretched(tr: InCoreTranslator, tile: SSAValue, other: SSAValue) -> SSAValue:
    """Repeat the axes of size 1 of a tile, as far as those of `other` are longer."""
    for dim in (0, 1):
        shape, wanted = list(flat_shape(tile)), flat_shape(other)
        if shape[1 - dim] == 1 < wanted[1 - dim]:
            shape[1 - dim] = wanted[1 - dim]
            like = other if tuple(shape) == wanted else tr.apply("create_tile", tuple(shape), value_spec(tile).dtype)
            tile = tr.tile(compute.BroadcastOp, like=like, line=tile, dim=dim)
    return tile


def _pair(tr: InCoreTranslator, lhs: Value, rhs: Value) -> tuple[SSAValue, Value]:
    """Return two operands as a tile and either a scalar or a tile of the same shape."""
    if scalars.is_number(lhs) and not scalars.is_number(rhs):
        lhs = expands(tr, rhs := tr.as_tile(rhs), lhs)
    if scalars.is_number(rhs):
        return tr.as_tile(lhs), rhs
    lhs = _stretched(tr, tr.as_tile(lhs), rhs := tr.as_tile(rhs))
    return lhs, _stretched(tr, rhs, lhs)


def _binary(
    kind: str, tr: InCoreTranslator, lhs: Value, rhs: Value, tmp: Value = None, *, high_precision: Value = False
) -> Value:
    if scalars.is_number(lhs) and scalars.is_number(rhs) and kind in ("add", "sub", "mul", "div"):
        return tr.binary({"add": ast.Add, "sub": ast.Sub, "mul": ast.Mult, "div": ast.Div}[kind], lhs, rhs)
    lhs, rhs = (it if scalars.is_number(it) else tr.as_tile(it) for it in (lhs, rhs))
    if kind in _UNORDERED and (scalars.is_number(lhs) or _line_axis(lhs, rhs) is not None):
        lhs, rhs = rhs, lhs
    if kind in _EXPANDED and (dim := _line_axis(rhs, lhs)) is not None:
        return _expand(_EXPANDED[kind], dim, tr, lhs, rhs)
    lhs, rhs = _pair(tr, lhs, rhs)
    return tr.tile(compute.BinaryOp, kind=kind, lhs=lhs, rhs=rhs)


def _partial(kind: str, tr: InCoreTranslator, src0: Value, src1: Value) -> Value:
    return tr.tile(compute.PartialOp, kind=kind, lhs=tr.as_tile(src0), rhs=tr.as_tile(src1))


def _reduce(kind: str, dim: int, tr: InCoreTranslator, tile: Value, tmp: Value = None) -> Value:
    """Emit a reduction. The author's `tmp` is ignored, since the size needed differs by target."""
    return tr.tile(compute.ReduceOp, kind=kind, source=tr.as_tile(tile), dim=dim)


def _expand(kind: str, dim: int, tr: InCoreTranslator, tile: Value, vector: Value, tmp: Value = None) -> Value:
    return tr.tile(compute.ExpandOp, kind=kind, source=tr.as_tile(tile), line=tr.as_tile(vector), dim=dim)


def _expand_exp(dim: int, tr: InCoreTranslator, tile: Value, vector: Value) -> Value:
    return _unary("exp", tr, _expand("sub", dim, tr, tile, vector))


def _broadcast(dim: int, tr: InCoreTranslator, target: Value, vector: Value = None) -> Value:
    """Broadcast `vector` to the shape of `target`. With no `vector`, broadcast its first column or row."""
    like = tr.as_tile(target)
    return tr.tile(compute.BroadcastOp, like=like, line=like if vector is None else tr.as_tile(vector), dim=dim)


def _register_families() -> None:
    """Register the members of the dialect's families as built-ins."""
    for kind in compute.BinaryOp.KINDS:
        INCORE(kind + "_" * (kind in ("and", "or")), f"{kind}s")(partial(_binary, kind))
    for kind in compute.UnaryOp.KINDS:
        INCORE(kind + "_" * (kind == "not"))(partial(_unary, kind))
    for kind in compute.PartialOp.KINDS:
        INCORE(f"part_{kind}")(partial(_partial, kind))
    for dim, axis in enumerate(("row", "col")):
        for kind in compute.ReduceOp.KINDS:
            INCORE(f"{axis}_{kind}")(partial(_reduce, kind, dim))
        for kind in compute.ExpandOp.KINDS:
            INCORE(f"{axis}_expand_{kind}")(partial(_expand, kind, dim))
        INCORE(f"{axis}_expand")(partial(_broadcast, dim))
        INCORE(f"{axis}_expand_expdif")(partial(_expand_exp, dim))


_register_families()


@INCORE("expands")
def expands(tr: InCoreTranslator, target: Value, scalar: Value) -> Value:
    return tr.tile(data.FullOp, scalar=scalar, like=tr.as_tile(target))


@INCORE("expand_clone")
def expand_clone(tr: InCoreTranslator, src: Value, target: Value) -> Value:
    like = tr.apply("create_tile", sizes(tr.shape_of(target)), tr.attribute(target, "dtype"))
    return tr.apply("assemble", target, _stretched(tr, tr.as_tile(src), like), (0,) * len(tr.shape_of(target)))


@INCORE("full")
def full(tr: InCoreTranslator, shape: Value, dtype: Value, value: Value) -> Value:
    return tr.tile(data.FullOp, value_type(made_shape(shape), dtype_from(dtype)), scalar=value)


@INCORE("arange", "ci")
def arange(
    tr: InCoreTranslator, start: Value, shape: Value, dtype: Value = DType.INT32, descending: Value = False
) -> Value:
    kind = value_type(sizes(shape), dtype_from(dtype))
    if not constant(descending, "`descending`"):
        return tr.tile(data.IotaOp, kind, start=start)
    signed = value_type(kind.data.shape, DType.INT16 if kind.data.dtype.width == 16 else DType.INT32)
    falling = _binary("add", tr, _binary("mul", tr, tr.tile(data.IotaOp, signed, start=0), -1), start)
    return tr.tile(data.ReshapeOp, kind, source=falling)


@INCORE("addc", "addsc")
def addc(tr: InCoreTranslator, lhs: Value, rhs: Value, carry: Value) -> Value:
    return _binary("add", tr, _binary("add", tr, lhs, rhs), carry)


@INCORE("subc", "subsc")
def subc(tr: InCoreTranslator, lhs: Value, rhs: Value, carry: Value) -> Value:
    return _binary("add", tr, _binary("sub", tr, lhs, rhs), carry)


@INCORE("lrelu", "prelu")
def lrelu(tr: InCoreTranslator, tile: Value, slope: Value, tmp: Value = None) -> Value:
    tile = tr.as_tile(tile)
    return _select(tr, CompareMode.GT, tile, 0, tile, _binary("mul", tr, tile, slope))


def _remainder(tr: InCoreTranslator, lhs: Value, rhs: Value, mode: str) -> Value:
    lhs, rhs = _pair(tr, lhs, rhs)
    if (dtype := value_spec(lhs).dtype) is not DType.FP32:
        wide = (it if scalars.is_number(it) else cast(tr, it, DType.FP32) for it in (lhs, rhs))
        if dtype.is_int() and dtype.width > 16:
            raise Refusal(f"a remainder of {dtype} would pass through fp32, and lose digits; cast to pl.FP32 yourself")
        return cast(tr, _remainder(tr, *wide, mode), dtype, "rint")  # type: ignore[call-arg]
    quotient = tr.tile(compute.CastOp, lhs.type, source=_binary("div", tr, lhs, rhs), mode=_ROUNDINGS[mode])
    return _binary("sub", tr, lhs, _binary("mul", tr, quotient, rhs))


@INCORE("fmod", "fmods")
def fmod(tr: InCoreTranslator, lhs: Value, rhs: Value) -> Value:
    return _remainder(tr, lhs, rhs, "trunc")


@INCORE("rem", "rems")
def rem(tr: InCoreTranslator, lhs: Value, rhs: Value, tmp: Value = None) -> Value:
    return _remainder(tr, lhs, rhs, "floor")


def _select(tr: InCoreTranslator, mode: CompareMode, lhs: Value, rhs: Value, chosen: Value, otherwise: Value) -> Value:
    return tr.tile(compute.SelectOp, mode=mode, lhs=lhs, rhs=rhs, chosen=chosen, otherwise=otherwise)


@INCORE("cmp", "cmps")
def compare(tr: InCoreTranslator, lhs: Value, rhs: Value, cmp_type: Value = 0) -> Value:
    """Give 1 where the comparison holds and 0 elsewhere, in the dtype of `lhs`."""
    if type(cmp_type) is not int or cmp_type not in range(len(CompareMode)):
        raise Refusal(f"`cmp_type` is {describe(cmp_type)}; pass 0 to 5 for eq, ne, lt, le, gt or ge")
    lhs, rhs = _pair(tr, lhs, rhs)
    return _select(tr, list(CompareMode)[cmp_type], lhs, rhs, expands(tr, lhs, 1), 0)


@INCORE("sel")
def select(tr: InCoreTranslator, mask: Value, lhs: Value, rhs: Value, tmp: Value = None) -> Value:
    return _select(tr, CompareMode.NE, tr.as_tile(mask), 0, *_pair(tr, lhs, rhs))


@INCORE("sels")
def select_scalar(tr: InCoreTranslator, mask: Value, src: Value, tmp: Value, scalar: Value) -> Value:
    return select(tr, mask, src, scalar)


def _cast_scalar(tr: InCoreTranslator, value: Value, dtype: Value) -> Scalar:
    wanted = scalar_dtype(dtype)
    if isinstance(value, Scalar) and value.known is None:
        from_index = tr.kind_of(value) is Index.INDEX and scalars.is_float(wanted)
        if from_index or (dtype is Index.INDEX and scalars.is_float(value.dtype)):
            raise Refusal(
                "Cast between float and index types is not supported, and a counter or a sum with a literal is an "
                "index; cast it to pl.INT32 first"
            )
    return scalars.convert(tr.builder, value, wanted)


@INCORE("cast")
def cast(
    tr: InCoreTranslator, input: Value, dtype: Value, mode: Value = "round", *, saturation_mode: Value = None
) -> Value:
    if scalars.is_number(input):
        return _cast_scalar(tr, input, dtype)
    rounding = dict(enumerate(_ROUNDINGS.values())).get(mode) if type(mode) is int else _ROUNDINGS.get(str(mode))
    if rounding is None:
        raise Refusal(f"`mode` is {describe(mode)}; pass one of {', '.join(map(repr, _ROUNDINGS))}")
    if (saturates := constant(saturation_mode, "`saturation_mode`")) not in tuple(_SATURATION):
        raise Refusal(f"`saturation_mode` is {describe(saturates)}; pass 'on' or 'off'")
    tile, dtype = tr.as_tile(input), dtype_from(dtype)
    if value_spec(tile).dtype is dtype:
        return tile
    saturate = _SATURATION[saturates]
    if dtype.is_int():
        saturate = saturate is not False
    elif saturate:  # every narrow float saturates already
        saturate = None
    kind = value_type(value_spec(tile).shape, dtype)
    return tr.tile(compute.CastOp, kind, source=tile, mode=rounding, saturate=saturate)
