"""The Python source of each `arith` op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith
from xdsl.ir import Operation

from pypto_ir.sim.scalar import arithmetic
from pypto_ir.sim.scalar.arithmetic import ROUNDINGS, width_of
from pypto_ir.sim.scalar.math_functions import MATH_FUNCTIONS

HELPERS = {
    name: getattr(arithmetic, name)
    for name in ("wrap", "divisor", "quotient", "remainder", "divide", "extreme", "truncate", "sticky")
}
"""What the source calls by name."""

# In the templates, `a`, `b` and `c` are the operands as they are held, `sa` and `sb` their signed values, and `ua` and
# `ub` their unsigned ones. `w` is the operands' width and `top` the result's largest unsigned value.
_EXACT: dict[type[Operation], Sequence[str]] = {
    arith.AndIOp: ["{a} & {b}"],
    arith.OrIOp: ["{a} | {b}"],
    arith.XOrIOp: ["{a} ^ {b}"],
    arith.MinSIOp: ["{a} if {sa} < {sb} else {b}"],
    arith.MaxSIOp: ["{a} if {sa} > {sb} else {b}"],
    arith.MinUIOp: ["{a} if {ua} < {ub} else {b}"],
    arith.MaxUIOp: ["{a} if {ua} > {ub} else {b}"],
    arith.RemSIOp: ["{sa} % {sb} if {sa} >= 0 < {sb} else remainder({sa}, {sb})"],
    arith.ShRSIOp: ["{a} >> {ub} % {w}"],
    arith.ExtSIOp: ["{sa}"],
    arith.ExtUIOp: ["{ua}"],
    arith.SelectOp: ["{b} if {a} else {c}"],
    arith.NegfOp: ["-{a}"],
    arith.ExtFOp: ["{a}"],
    arith.MinimumfOp: ["extreme(min, {a}, {b}, True)"],
    arith.MaximumfOp: ["extreme(max, {a}, {b}, True)"],
    arith.MinnumfOp: ["extreme(min, {a}, {b}, False)"],
    arith.MaxnumfOp: ["extreme(max, {a}, {b}, False)"],
}
_TO_BE_FITTED: dict[type[Operation], Sequence[str]] = {
    arith.AddiOp: ["{a} + {b}"],
    arith.SubiOp: ["{a} - {b}"],
    arith.MuliOp: ["{a} * {b}"],
    arith.DivSIOp: ["{sa} // {sb} if {sa} >= 0 < {sb} else quotient({sa}, {sb})"],
    arith.FloorDivSIOp: ["{sa} // divisor({sb})"],
    arith.CeilDivSIOp: ["-(-{sa} // divisor({sb}))"],
    arith.DivUIOp: ["{ua} // divisor({ub})"],
    arith.CeilDivUIOp: ["-(-{ua} // divisor({ub}))"],
    arith.RemUIOp: ["{ua} % divisor({ub})"],
    arith.ShLIOp: ["{a} << {ub} % {w}"],
    arith.ShRUIOp: ["{ua} >> {ub} % {w}"],
    arith.AddUIExtendedOp: ["{ua} + {ub}", "({ua} + {ub}) >> {w}"],
    arith.MulUIExtendedOp: ["{ua} * {ub}", "({ua} * {ub}) >> {w}"],
    arith.MulSIExtendedOp: ["{sa} * {sb}", "({sa} * {sb}) >> {w}"],
    arith.IndexCastOp: ["{sa}"],
    arith.TruncIOp: ["{a}"],
    arith.FPToSIOp: ["truncate({a}, ~({top} >> 1), {top} >> 1)"],
    arith.FPToUIOp: ["truncate({a}, 0, {top})"],
    arith.SIToFPOp: ["{widen}({sa})"],
    arith.UIToFPOp: ["{widen}({ua})"],
    arith.TruncFOp: ["{a}"],
    arith.AddfOp: ["{a} + {b}"],
    arith.SubfOp: ["{a} - {b}"],
    arith.MulfOp: ["{a} * {b}"],
    arith.DivfOp: ["divide({a}, {b})"],
}
_SIGNS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_INTEGER_PREDICATES = {
    "eq": "{a} == {b}",
    "ne": "{a} != {b}",
    **{f"{view}{name}": f"{{{view}a}} {sign} {{{view}b}}" for view in "su" for name, sign in _SIGNS.items()},
}
_UNORDERED = "({a} != {a} or {b} != {b})"
_FLOAT_PREDICATES = {
    "false": "False",
    "true": "True",
    "oeq": "{a} == {b}",
    "one": "{a} < {b} or {a} > {b}",
    "ueq": "{a} == {b} or " + _UNORDERED,
    "une": "{a} != {b}",
    "uno": _UNORDERED,
    "ord": "not " + _UNORDERED,
    **{f"o{name}": f"{{a}} {sign} {{b}}" for name, sign in _SIGNS.items()},
    **{f"u{name}": f"{{a}} {sign} {{b}} or {_UNORDERED}" for name, sign in _SIGNS.items()},
}


def _fields(op: Operation, operands: Sequence[str]) -> dict[str, object]:
    width, result = width_of(op.operand_types[0]) or 0, op.result_types[0]
    fields: dict[str, object] = {"w": width, "top": (1 << (width_of(result) or 0)) - 1}
    fields["widen"] = "float" if ROUNDINGS.get(result) is float else "sticky"
    for letter, name in zip("abc", operands, strict=False):
        fields[letter] = name
        fields[f"s{letter}"] = f"(-{name})" if width == 1 else name
        fields[f"u{letter}"] = f"({name} & {(1 << width) - 1})"
    return fields


def arith_source(
    op: Operation, operands: Sequence[str], results: Sequence[str], name_of: Callable[[object], str]
) -> list[str] | None:
    """The statements that compute `op`, or None if it is not scalar `arith`. `name_of` lets them refer to an object."""
    types = (*op.operand_types, *op.result_types)
    if not isinstance(op, arith.SelectOp) and not all(width_of(kind) or kind in ROUNDINGS for kind in types):
        return None
    if isinstance(op, arith.BitcastOp):
        return [f"{results[0]} = {name_of(partial(arithmetic.reinterpret, types[0], types[1]))}({operands[0]})"]
    if (function := MATH_FUNCTIONS.get(op.name)) is not None:
        return [f"{results[0]} = {name_of(ROUNDINGS[types[-1]])}({name_of(function)}({', '.join(operands)}))"]
    templates = _EXACT.get(type(op)) or _TO_BE_FITTED.get(type(op))
    if isinstance(op, arith.CmpiOp):
        templates = [_INTEGER_PREDICATES[arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]]]
    elif isinstance(op, arith.CmpfOp):
        templates = [_FLOAT_PREDICATES[arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]]]
    if templates is None:
        return None
    statements, fields = [], _fields(op, operands)
    for template, name, kind in zip(templates, results, op.result_types, strict=True):
        value = template.format(**fields)
        if type(op) not in _TO_BE_FITTED:
            statements.append(f"{name} = {value}")
        elif (width := width_of(kind)) is None:
            statements.append(f"{name} = {name_of(ROUNDINGS[kind])}({value})")
        else:
            least = 0 if width == 1 else -(1 << (width - 1))
            statements.append(f"{name} = {value}")
            statements.append(f"if not {least} <= {name} < {least + (1 << width)}: {name} = wrap({name}, {width})")
    return statements
