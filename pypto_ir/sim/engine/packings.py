"""Which matrices a buffer holds in fractals, so that a read can be checked against the pitch of the last write."""

from __future__ import annotations

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.heap import Deque, Heap
from pypto_ir.sim.llvm.subset import Struct


class Packed(Struct):
    """The bytes of one `Packing`. Equal packings share one of these."""

    start: int
    stop: int


class PackedMatrices(Struct):
    held: Deque[Packed]
    """No two of them overlap."""

    @export
    def at(self, address: int) -> Packed | None:
        for packed in self.held:
            if packed.start == address:
                return packed
        return None

    @export
    def note(self, new: Packed) -> None:
        kept = 0
        for packed in self.held:
            if packed.stop <= new.start or new.stop <= packed.start:
                self.held.replace(kept, packed)
                kept += 1
        self.held.count = kept
        self.held.append(new)


@export
def new_packed_matrices(heap: Heap) -> PackedMatrices:
    matrices = heap.new(PackedMatrices)
    matrices.held = heap.deque(Packed)
    return matrices
