"""A buffer's packings, which the engine keeps so that plans can depend on them."""

from __future__ import annotations

from pypto_ir.sim.arena import Arena
from pypto_ir.sim.engine.packings import Packed, new_packed_matrices
from pypto_ir.sim.memory import Packing


class KnownPackings:
    """Gives equal packings one struct."""

    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self._structs: dict[Packing, Packed] = {}
        self.of_struct: dict[Packed, Packing] = {}

    def native(self, packing: Packing | None) -> Packed | None:
        if packing is not None and packing not in self._structs:
            struct = self._structs[packing] = self.arena.struct(Packed, start=packing.start, stop=packing.stop)
            self.of_struct[struct] = packing
        return None if packing is None else self._structs[packing]


class BufferPackings:
    def __init__(self, known: KnownPackings) -> None:
        self._known, self.native = known, new_packed_matrices(known.arena.heap)

    def at(self, address: int) -> Packing | None:
        struct = self.native.at(address)
        return None if struct is None else self._known.of_struct[struct]

    def note(self, packing: Packing) -> None:
        struct = self._known.native(packing)
        assert struct is not None
        self.native.note(struct)
