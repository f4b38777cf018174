"""Gathers and scatters. Indices are unsigned, whatever the dtype of their register."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import inf
from typing import ClassVar

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import Index, declare
from pypto_ir.dialects.vf.memory import AccessOp, LoadOp, StoreOp
from pypto_ir.dialects.vf.registers import (
    NUMBERS,
    Cost,
    Port,
    PureOp,
    RegisterType,
    Violation,
    element_of,
    lane_bytes,
    mask,
    register,
)
from pypto_ir.interval import Interval
from pypto_ir.target import DType
from pypto_ir.target.layouts import BLOCK_BYTES


class IndexedAccess(AccessOp):
    """Moves one element for each active lane. A lane is as wide as the element or the index, and at least 16 bits."""

    DTYPES = NUMBERS
    TOLERATED = tuple(DType)
    INDEX_BYTES: ClassVar[Mapping[int, tuple[int, ...]]] = {1: (2,), 2: (2,), 4: (4,), 8: (4, 8)}
    """The widths of index that the device has for each width of element."""

    index = register()
    preg = mask()

    def size(self) -> int:
        return lane_bytes(element_of(self.tile))

    @property
    def index_bytes(self) -> int:
        return max(lane_bytes(element_of(self.index)), min(self.size(), 4), 2)

    @property
    def width(self) -> int:
        return max(self.size(), self.index_bytes)

    def lane_dtype(self) -> DType:
        return element_of(self.tile)

    def violations(self) -> Iterator[Violation]:
        yield from super().violations()
        widths, given = self.INDEX_BYTES[self.size()], element_of(self.index)
        if not given.is_int() or lane_bytes(given) not in widths:
            wanted = " or ".join(f"uint{8 * width}" for width in widths)
            cause = f"{self.name} has no documented form with {given} indices into {element_of(self.tile)}"
            yield Violation(f"{cause}; use {wanted}", warns=True)

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        return Interval(0, inf)


@declare
class GatherOp(LoadOp, IndexedAccess):
    """Each active lane takes element `index` of `tile`, extended with zeros. 8-bit integers become 16-bit ones."""

    name = "vf.gather"
    INDEX_BYTES = {**IndexedAccess.INDEX_BYTES, 2: (2, 4)}
    COST = Cost(Port.LOAD, busy=16, latency=27)  # assumed

    def infer_result_types(self) -> Sequence[Attribute]:
        dtype = element_of(self.tile)
        return [RegisterType({DType.INT8: DType.INT16, DType.UINT8: DType.UINT16}.get(dtype, dtype))]


@declare
class ScatterOp(StoreOp, IndexedAccess):
    """The low bytes of each active lane go to element `index` of `tile`. Of lanes with one index, the last wins."""

    name = "vf.scatter"
    COST = Cost(Port.STORE, busy=8, latency=17)  # assumed

    src = register()


@declare
class GatherBlocksOp(LoadOp):
    """Load block k from the byte offset in the k-th 32-bit lane of `index`. A block with no mask bit set is zero."""

    name = "vf.gather_blocks"
    COST = Cost(Port.LOAD, busy=2, latency=12)  # assumed

    index = register()
    preg = mask()

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        return Interval(0, inf)

    def size(self) -> int:
        return BLOCK_BYTES

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(element_of(self.tile))]


@declare
class GatherLanesOp(PureOp):
    """Each lane takes lane `index` of `src`. Indices are as wide as the lanes, and wrap around."""

    name = "vf.gather_lanes"
    DTYPES = NUMBERS
    TOLERATED = tuple(DType)

    src = register()
    index = register()

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.src.type]
