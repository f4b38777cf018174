"""Ops that fill, copy or retype a register without touching UB."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, option, optional_operand, require
from pypto_ir.dialects.vf.modes import DuplicatePos, MergeMode
from pypto_ir.dialects.vf.registers import (
    NUMBERS,
    Cost,
    MaskType,
    PureOp,
    RegisterType,
    Violation,
    check_merging,
    register,
    register_or_mask,
)
from pypto_ir.target import DType


@declare
class FullOp(PureOp):
    """Fill every active lane with a scalar, or with the first or last lane of a register."""

    name = "vf.full"
    SPELLINGS = {"vf.full": {}}
    MERGES = True

    src = register(or_scalar=True)
    preg = optional_operand(MaskType)
    dtype = option(DType, None, keyword_only=False)
    mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)
    pos = option(DuplicatePos, DuplicatePos.LOWEST, keyword_only=False)
    target = optional_operand(RegisterType, keyword_only=True)

    def infer_result_types(self) -> Sequence[Attribute]:
        if self.dtype is not None:
            return [RegisterType(self.dtype)]
        require(isinstance(self.src.type, RegisterType), "a scalar does not say what the lanes are; give `dtype`")
        return [self.src.type]

    def check(self) -> None:
        if not isinstance(self.src.type, RegisterType):
            require(self.dtype in NUMBERS, f"a scalar cannot fill {self.dtype}; use one of {', '.join(NUMBERS)}")
        check_merging(self.mode, self.target, self.result)


@declare
class MoveOp(PureOp):
    """Copy a register or a mask. In a kernel, a register's inactive lanes merge, and a mask's are cleared."""

    name = "vf.move"
    SPELLINGS = {"vf.move": {}}
    DTYPES = (DType.BOOL, *NUMBERS)
    TOLERATED = tuple(DType)
    MERGES = True

    src = register_or_mask()
    preg = optional_operand(MaskType)
    mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)
    target = optional_operand(RegisterType, keyword_only=True)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.src.type]

    def check(self) -> None:
        check_merging(self.mode, self.target, self.result)

    def violations(self) -> Iterator[Violation]:
        yield from super().violations()
        if self.preg is not None and self.target is None and isinstance(self.src.type, RegisterType):
            yield Violation("vf.move has no documented zeroing form; use MERGING, or vf.select", warns=True)


@declare
class BitCastOp(PureOp):
    """View a register's bytes as lanes of another dtype."""

    name = "vf.bit_cast"
    SPELLINGS = {"vf.bit_cast": {}}
    COST = Cost(busy=0, latency=0)

    src = register()
    dtype = option(DType, keyword_only=False)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype)]
