"""The types of registers, masks and pointers, and the base classes of the register ops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.traits import IsolatedFromAbove, OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.declaration import DeclaredOp, Index, operand, option, optional_operand, require
from pypto_ir.dialects.types import SCALAR_TYPES, OfElements
from pypto_ir.dialects.vf.modes import MergeMode
from pypto_ir.interval import Interval
from pypto_ir.target import DType

REGISTER_BYTES = 256
VECTOR_REGISTERS, MASK_REGISTERS = 32, 8

INTEGERS = tuple(dtype for dtype in DType if dtype.is_int() and dtype.width >= 8)
FLOATS = (DType.FP16, DType.BF16, DType.FP32)
NUMBERS = (*INTEGERS, *FLOATS)
IEEE_FLOATS = (DType.FP16, DType.FP32)
SIGNED_INTEGERS = tuple(dtype for dtype in INTEGERS if dtype.is_signed())
WIDE_INTEGERS = tuple(dtype for dtype in INTEGERS if dtype.width >= 16)


def lane_bytes(dtype: DType) -> int:
    """Return the width of a lane in bytes. Two 4-bit elements share a one-byte lane."""
    return dtype.nbytes()


def lane_count(dtype: DType) -> int:
    return REGISTER_BYTES // lane_bytes(dtype)


@irdl_attr_definition(init=False)
class RegisterType(OfElements):
    """A vector register of 256 bytes, seen as lanes of one dtype."""

    name = "vf.reg"
    NOUN: ClassVar[str] = "register"


@irdl_attr_definition(init=False)
class UBPointerType(OfElements):
    """An address in UB. A tile becomes one when it is passed to a vector function."""

    name = "vf.ptr"
    NOUN: ClassVar[str] = "tile"


@irdl_attr_definition
class MaskType(ParametrizedAttribute, TypeAttribute):
    """A mask of 256 bits, one for each byte of a register. A lane sets and obeys only the bit of its first byte."""

    name = "vf.mask"
    NOUN: ClassVar[str] = "mask"


MASK = MaskType()


def element_of(value: SSAValue) -> DType:
    assert isinstance(value.type, RegisterType | UBPointerType)
    return value.type.data


def seen_as(value: SSAValue, dtype: DType | None) -> Attribute:
    """Return the type of a register that is seen as lanes of `dtype`, if that is given. A mask stays a mask."""
    return value.type if dtype is None or value.type == MASK else RegisterType(dtype)


def register(*, or_scalar: bool = False, **details: Any) -> SSAValue:
    return operand(RegisterType, *(SCALAR_TYPES if or_scalar else ()), **details)


def mask(**details: Any) -> SSAValue:
    return operand(MaskType, **details)


def register_or_mask(**details: Any) -> SSAValue:
    return operand(RegisterType, MaskType, **details)


class Port(Enum):
    COMPUTE = auto()
    LOAD = auto()
    STORE = auto()


class Cost(NamedTuple):
    port: Port = Port.COMPUTE
    busy: int = 1
    """The cycles for which the op holds its port."""
    latency: int = 7


class Violation(NamedTuple):
    """A way in which an op departs from the forms that PyPTO Pro documents."""

    message: str
    warns: bool = False
    """Whether the device may run the op all the same."""


class HoldsRegisterOps(OpTrait):
    """Marks the op in whose body register ops may be."""


class RegisterOp(DeclaredOp):
    """An op in the body of a vector function.

    A parameter named `target` takes the old contents of the register that a kernel assigns the result to: always if
    it is required, and otherwise in merging mode.
    """

    COST: ClassVar[Cost] = Cost()
    DEFINED_FOR: ClassVar[tuple[DType, ...]] = NUMBERS
    """The dtypes for which the op has a meaning, and so verifies. The device may have fewer."""
    DTYPES: ClassVar[tuple[DType, ...]] = ()
    """The dtypes for which the device has the op. Empty means all."""
    SCALAR_FORM_LACKS: ClassVar[tuple[DType, ...]] = ()
    """The members of `DTYPES` that are documented for a register operand, but not for a scalar one."""
    TOLERATED: ClassVar[tuple[DType, ...]] = ()
    """Undocumented dtypes that draw only a warning, since the device is known to handle lanes like them."""
    MERGES: ClassVar[bool] = False
    """Whether the op's merging form is documented. pto-isa uses others too, so they draw only a warning."""
    KEYWORDS: ClassVar[Mapping[str, str]] = {}
    """Other names that a kernel may give to parameters."""
    DTYPE_SPARES_SOURCES: ClassVar[bool] = False
    """Whether a kernel's `dtype=` names only the result. Otherwise the op sees its sources as that dtype too."""
    NEEDS_MASK_DTYPE: ClassVar[bool] = False
    """Whether `dtype` must be given when the first operand is a mask. A kernel knows it from the mask's register."""

    def verify_(self) -> None:
        holder = self.parent_op()
        while holder is not None and not holder.has_trait(IsolatedFromAbove):
            holder = holder.parent_op()
        is_inside = holder is None or holder.has_trait(HoldsRegisterOps)
        require(is_inside, f"{self.name} works on registers; move it into a vf.func")
        super().verify_()

    def lane_dtype(self) -> DType | None:
        """Return the dtype that selects the device's instruction, or None for an op on masks."""
        registers = [value for value in (*self.operands, *self.results) if isinstance(value.type, RegisterType)]
        return getattr(self, "dtype", None) or element_of(registers[0]) if registers else None

    def violations(self) -> Iterator[Violation]:
        """Yield each reason why the device lacks this form of the op."""
        dtype, known, form = self.lane_dtype(), self.DTYPES, "form"
        if self.SCALAR_FORM_LACKS and any(isinstance(value.type, SCALAR_TYPES) for value in self.operands):
            known, form = tuple(it for it in known if it not in self.SCALAR_FORM_LACKS), "form with a scalar"
        if known and dtype is not None and dtype not in known:
            warns = dtype in self.TOLERATED
            lacks = "no documented" if warns else "no"
            yield Violation(f"{self.name} has {lacks} {dtype} {form}; use one of {', '.join(known)}", warns)
        if not self.MERGES and getattr(self, "mode", None) is MergeMode.MERGING:
            fix = "use ZEROING, and then vf.select or vf.move"
            yield Violation(f"{self.name} has no documented merging form; {fix}", warns=True)

    def mask_reach(self, bound: Callable[[Index], Interval]) -> float:
        """Bound the highest set bit of the mask that this op makes, plus one. `bound` does that for operand masks."""
        return REGISTER_BYTES

    def require_zeroing(self, mode: MergeMode) -> None:
        require(mode is MergeMode.ZEROING, f"{self.name} cannot merge on the device; use ZEROING")

    def require_one_kind(self, *names: str) -> None:
        kinds = {isinstance(getattr(self, name).type, MaskType) for name in names}
        require(len(kinds) == 1, "one source is a mask and one a register; give two of a kind")

    def require_one_dtype(self, *names: str) -> None:
        """Require the registers among these parameters to share one dtype that the op supports."""
        values = {name: getattr(self, name) for name in names}
        dtypes = {
            name: element_of(v) for name, v in values.items() if v is not None and isinstance(v.type, RegisterType)
        }
        if len(set(dtypes.values())) > 1:
            listed = ", ".join(f"`{name}` is {dtype}" for name, dtype in dtypes.items())
            raise VerifyException(f"the dtypes differ: {listed}; convert one of them first")
        for dtype in dtypes.values():
            known = ", ".join(self.DTYPES or self.DEFINED_FOR)
            require(dtype in self.DEFINED_FOR, f"{self.name} has no {dtype} form; use one of {known}")


class PureOp(RegisterOp):
    RESULTS = 1
    traits = traits_def(Pure())


class MaskedOp(PureOp):
    """Computes the active lanes of one register. List it before the base that declares the sources."""

    preg = mask()
    mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)
    target = optional_operand(RegisterType, keyword_only=True)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.operands[0].type]

    def check(self) -> None:
        check_merging(self.mode, self.target, self.result)


def check_merging(mode: MergeMode, target: SSAValue | None, result: SSAValue) -> None:
    merging = mode is MergeMode.MERGING
    require(merging == (target is not None), "`target` goes with mode = MERGING; give both or neither")
    if target is not None and target.type != result.type:
        raise VerifyException(f"`target` is {target.type}; merge into a {result.type}")
