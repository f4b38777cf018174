"""The base classes of copies. A copy's data path gives its pipe, and FIX can convert data as it leaves Acc."""

from abc import abstractmethod
from enum import StrEnum
from typing import Any

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.declaration import Role, option, require
from pypto_ir.dialects.instruction import Effect, Instruction, UnitFlag
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operands import optional_tile, require_same_width
from pypto_ir.dialects.types import TileType, dtype_of, tile_spec
from pypto_ir.target import ROUTES, DType, Pipe, Space
from pypto_ir.target.layouts import FRACTAL_ROWS

_WIDENED_BIASES = ((DType.FP16, DType.FP32), (DType.BF16, DType.FP32))
_HALVES = (DType.FP16, DType.BF16)
_SCALED_RESULTS = {
    DType.FP32: (DType.INT8, DType.UINT8, DType.HF8, DType.FP8E4M3FN, *_HALVES, DType.FP32),
    DType.INT32: (DType.INT8, DType.UINT8, *_HALVES),
}
_PARAMETERS = (DType.INT64, DType.UINT64)


class STPhase(StrEnum):
    Unspecified = "Unspecified"
    Partial = "Partial"
    Final = "Final"


class ReluPreMode(StrEnum):
    NormalRelu = "NormalRelu"


def relu_option() -> ReluPreMode | None:
    return option(ReluPreMode, None, doc="Replace negative values by 0 as they leave Acc, before any scale.")


def phase_option() -> STPhase:
    return option(STPhase, STPhase.Unspecified, doc="Wait for a matmul's Final phase. Final also frees the Acc tile.")


def scale_operand() -> Any:
    doc = (
        "Multiply values as they leave Acc, then round and saturate. A float is the factor, and a run-time integer its "
        "fp32 bits. A `[1, N]` tile in Scaling holds a packed factor, offset and sign flag for each column."
    )
    return optional_tile(Role.READ, Space.Scaling, dtypes=_PARAMETERS, or_scalar=True, keyword_only=True, doc=doc)


def _space(value: SSAValue) -> Space:
    return value.type.space if isinstance(value.type, TileType) else Space.DDR


class CopyOp(Instruction):
    @abstractmethod
    def ends(self) -> tuple[SSAValue, SSAValue]:
        """Return the source and the destination."""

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
            fix = f"fill {destination} from {inward}" if inward else f"only a matmul writes {destination}"
            also = f", or copy {source} to {onward}" if onward else ""
            raise VerifyException(f"no data path leads from {source} to {destination}; {fix}{also}")
        self._check_dtypes()

    def _check_dtypes(self) -> None:
        source, destination = self.ends()
        first, second = pair = dtype_of(source), dtype_of(destination)
        if _space(destination) is Space.Scaling:
            require(second in _PARAMETERS, f"a tile in Scaling cannot be {second}; use {' or '.join(_PARAMETERS)}")
        elif _space(destination) is Space.Bias:
            converts = first is second or pair in _WIDENED_BIASES
            require(converts, f"a copy into Bias cannot turn {first} into {second}; give both tiles one dtype")
        else:
            require_same_width(source, destination)


class OutboundOp(CopyOp):
    """A copy whose source may be Acc. Subclasses declare these three parameters, in upstream's order."""

    relu_pre_mode: ReluPreMode | None
    scale: SSAValue | None
    phase: STPhase

    def scales_columns(self) -> bool:
        return self.scale is not None and isinstance(self.scale.type, TileType)

    def source_effects(self) -> list[Effect]:
        source = self.ends()[0]
        if self.scale is None or not self.scales_columns():
            return [Effect(source, Role.READ)]
        return [Effect(source, Role.READ), covering(self.scale, Role.READ, 1, tile_spec(source).cols)]

    def unit_flag(self) -> UnitFlag | None:
        if self.phase is STPhase.Unspecified or self.route()[0] is not Space.Acc:
            return None
        return UnitFlag(self.ends()[0], self.phase is STPhase.Final)

    def check(self) -> None:
        super().check()
        source = self.route()[0]
        fusable = self.relu_pre_mode is None or source is Space.Acc
        require(fusable, f"relu_pre_mode acts on data that leaves Acc, not {source}; call relu instead")
        require(self.scale is None or source is Space.Acc, f"scale acts on data that leaves Acc, not {source}; use mul")
        if self.scale is not None and self.scales_columns():
            rows, cols = tile_spec(self.scale).shape
            fits = rows == 1 and cols % FRACTAL_ROWS == 0
            require(fits, f"`scale` is {rows}x{cols}; give one row, with a multiple of {FRACTAL_ROWS} columns")

    def _check_dtypes(self) -> None:
        first, second = map(dtype_of, self.ends())
        source, destination = self.route()
        if source is not Space.Acc:
            super()._check_dtypes()
        elif self.scale is not None:
            allowed = _SCALED_RESULTS.get(first, (first,))
            require(second in allowed, f"a scale cannot turn {first} into {second}; use one of {', '.join(allowed)}")
        elif first is not second:
            narrows = second in _HALVES and (first is DType.FP32 or destination is Space.DDR)
            fix = "pass a scale" if second in _SCALED_RESULTS.get(first, ()) else f"keep {first}, and cast in Vec"
            require(narrows, f"a copy out of Acc cannot turn {first} into {second}; {fix}")
