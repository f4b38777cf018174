"""The ways of writing a register op's arguments that the language's versions allow, reduced to one."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any

from xdsl.ir import OpResult, SSAValue

from pypto_ir.dialects.declaration import OptionParam
from pypto_ir.dialects.vf.modes import MergeMode
from pypto_ir.dialects.vf.moves import MoveOp
from pypto_ir.dialects.vf.registers import MaskType, RegisterOp, RegisterType, UBPointerType, element_of
from pypto_ir.frontend.pro.storage import has_type
from pypto_ir.frontend.values import Call
from pypto_ir.target import DType


class MaskDtypes:
    """A mask has no dtype in the IR, but its register has one: that of its first assignment."""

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
