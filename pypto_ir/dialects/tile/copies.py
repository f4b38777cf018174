"""What all copies share: a data path, which gives the pipe, and what FIX can do to data on its way out of Acc."""

from enum import StrEnum

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import require
from pypto_ir.dialects.instruction import Instruction, UnitFlag
from pypto_ir.dialects.tile.operands import require_same_width
from pypto_ir.dialects.types import TileType, dtype_of
from pypto_ir.target import ROUTES, DType, Pipe, Space

_WIDENED_BIASES = ((DType.FP16, DType.FP32), (DType.BF16, DType.FP32))
_NARROWED_RESULTS = ((DType.FP32, DType.FP16), (DType.FP32, DType.BF16))


class STPhase(StrEnum):
    Unspecified = "Unspecified"
    Partial = "Partial"
    Final = "Final"


class ReluPreMode(StrEnum):
    NormalRelu = "NormalRelu"


def _space(value: SSAValue) -> Space:
    return value.type.space if isinstance(value.type, TileType) else Space.DDR


class CopyOp(Instruction):
    def ends(self) -> tuple[SSAValue, SSAValue]:
        """The source and the destination."""
        raise NotImplementedError

    def route(self) -> tuple[Space, Space]:
        source, destination = self.ends()
        return _space(source), _space(destination)

    def pipe(self) -> Pipe:
        return ROUTES[self.route()].pipe

    def check(self) -> None:
        source, destination = route = self.route()
        if route not in ROUTES:
            onward = " or ".join(end for start, end in ROUTES if start is source and end is not Space.DDR)
            inward = " or ".join(start for start, end in ROUTES if end is destination and start is not Space.DDR)
            mend = f"fill {destination} from {inward}" if inward else f"only a matmul writes {destination}"
            also = f", or copy {source} to {onward}" if onward else ""
            require(False, f"no data path leads from {source} to {destination}; {mend}{also}")
        self._check_dtypes()

    def _check_dtypes(self) -> None:
        source, destination = self.ends()
        first, second = pair = dtype_of(source), dtype_of(destination)
        if _space(source) is Space.Acc:
            converts = first is second or pair in _NARROWED_RESULTS
            require(converts, f"a copy out of Acc cannot turn {first} into {second}; keep {first}, and cast in Vec")
        elif _space(destination) is Space.Bias:
            converts = first is second or pair in _WIDENED_BIASES
            require(converts, f"a copy into Bias cannot turn {first} into {second}; give both tiles one dtype")
        else:
            require_same_width(source, destination)


class OutboundOp(CopyOp):
    """A copy whose source may be Acc. Subclasses declare these two options, each where upstream has it."""

    relu_pre_mode: ReluPreMode | None
    phase: STPhase

    def unit_flag(self) -> UnitFlag | None:
        if self.phase is STPhase.Unspecified or self.route()[0] is not Space.Acc:
            return None
        return UnitFlag(self.ends()[0], self.phase is STPhase.Final)

    def check(self) -> None:
        super().check()
        source = self.route()[0]
        fusable = self.relu_pre_mode is None or source is Space.Acc
        require(fusable, f"relu_pre_mode acts on data that leaves Acc, not {source}; call relu instead")
