"""Normalises the ways in which the language's versions let a kernel write a register op's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from xdsl.ir import OpResult, SSAValue

from pypto_ir.dialects.declaration import OptionParam
from pypto_ir.dialects.vf.masks import SelectOp
from pypto_ir.dialects.vf.modes import MergeMode, SqueezeMode
from pypto_ir.dialects.vf.moves import MoveOp
from pypto_ir.dialects.vf.registers import MaskType, RegisterOp, RegisterType, UBPointerType, element_of
from pypto_ir.frontend.values import Call, Value, has_type
from pypto_ir.target import DType


class MaskDtypes:
    """Tracks the dtype of each mask register, which its first assignment decides. In the IR a mask has none."""

    def __init__(self) -> None:
        self._declared: dict[object, DType] = {}

    def declare(self, register: object, mask: SSAValue, variables: Mapping[Any, Any]) -> None:
        if register not in variables or register not in self._declared:
            self._declared[register] = self.of(mask, variables)

    def of(self, mask: SSAValue, variables: Mapping[Any, Any]) -> DType:
        for register, dtype in self._declared.items():
            if variables.get(register) is mask:
                return dtype
        if not isinstance(mask, OpResult):
            return DType.FP32
        stated: DType | None = getattr(mask.op, "dtype", None)
        first = next(iter(mask.op.operands), None)
        if stated or first is None:
            return stated or DType.FP32
        return element_of(first) if has_type(first, RegisterType, UBPointerType) else self.of(first, variables)


def normalised(op: type[RegisterOp], call: Call, masks: MaskDtypes, variables: Mapping[Any, Any]) -> Call:
    args = list(call.args)
    keywords = {op.KEYWORDS.get(name, name): value for name, value in call.kwargs.items()}
    if len(keywords) < len(call.kwargs):
        return call
    # The order of the options has changed between versions, but an enum's type says which one it is.
    options = {param.kind: param.name for param in reversed(op.PARAMS) if isinstance(param, OptionParam)}
    while args and isinstance(args[-1], Enum) and (name := options.get(type(args[-1]))) and name not in keywords:
        keywords[name] = args.pop()
    for spelt in sorted({"mode", "merge_mode"} & keywords.keys() - {param.name for param in op.PARAMS}):
        if MergeMode in options and options[MergeMode] not in keywords:
            keywords[options[MergeMode]] = keywords.pop(spelt)
        elif MergeMode not in options and keywords[spelt] is MergeMode.ZEROING:
            del keywords[spelt]
    if isinstance(mode := keywords.get("gather_mode"), str):  # the reference lists its values as strings
        keywords["gather_mode"] = SqueezeMode.__members__.get(mode, mode)
    if isinstance(keywords.get("precision"), str):
        keywords["precision"] = True
    first = args[0] if args else keywords.get(op.PARAMS[0].name) if op.PARAMS else None
    if op.NEEDS_MASK_DTYPE and first is not None and has_type(first, MaskType):
        keywords.setdefault("dtype", masks.of(first, variables))
    if op is MoveOp and has_type(first, MaskType):
        keywords.pop("mode", None)
    elif op is MoveOp and (len(args) == 2 or "preg" in keywords):
        keywords.setdefault("mode", MergeMode.MERGING)
    return Call(call.node, tuple(args), keywords)


def with_sources_alike(
    op: type[RegisterOp], call: Call, dtype: Value, retyped: Callable[[SSAValue, RegisterType], SSAValue]
) -> Call:
    """Reinterpret an op's source registers as `dtype`, or as the first one's, since an instruction has one dtype.

    A float beside another dtype is a missing conversion, and is left for the verifier, unless the op only selects.
    """
    names = [param.name for param in op.PARAMS[:2] if param.name != "target"]
    given = [*call.args[:2], *map(call.kwargs.get, names)]
    sources = [value for value in given if value is not None and has_type(value, RegisterType)]
    dtypes = [element_of(source) for source in sources]
    if not isinstance(dtype, DType) or op.DTYPE_SPARES_SOURCES:
        only_selects = op is SelectOp and len({it.width for it in dtypes}) == 1
        if len(dtypes) < 2 or not (only_selects or all(it.is_int() for it in dtypes)):
            return call
        dtype = dtypes[0]
    seen = {id(source): retyped(source, RegisterType(dtype)) for source in sources}
    keywords = {name: seen.get(id(value), value) for name, value in call.kwargs.items()}
    return Call(call.node, tuple(seen.get(id(value), value) for value in call.args), keywords)
