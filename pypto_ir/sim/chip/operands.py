"""The views of tiles and tensors that instructions capture when they are issued."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pypto_ir.dialects.types import TileSpec
from pypto_ir.sim.chip.global_memory import GlobalMemory
from pypto_ir.sim.semantics import Fault, Machine
from pypto_ir.sim.views import TensorView, TileView

_MOST_VIEWS = 1024


@dataclass(frozen=True, eq=False)
class Site:
    """What is static about a tile or a tensor. It hashes by identity, which is fast."""

    spec: Any
    label: str


class Operands(dict[Any, TileView | TensorView]):
    """One core's views, by (site, address, *valid shape, *extent) or (site, address, shape, strides, *steps).

    A view is made when an instruction first captures it, since a kernel may describe a null one and never use it.
    """

    def __init__(self, machine: Machine, memory: GlobalMemory) -> None:
        self._machine, self._memory = machine, memory

    def __missing__(self, key: Any) -> TileView | TensorView:
        if key is None:
            raise Fault("invalid", "an operand has no value on this path; assign it on every path that leads here")
        if len(self) >= _MOST_VIEWS:
            self.clear()
        site, address, first, second, *rest = key
        view: TileView | TensorView
        if isinstance(site.spec, TileSpec):
            _, offset, size = rest or (0, 0, 0)
            extent = range(address - offset, address - offset + size) if size else None
            view = TileView(self._machine, site.spec, address, first, second, site.label, extent)
        else:
            held, offset = self._memory.locate(address, f"`{site.label}`" if site.label else "the tensor")
            limit, label = (held.start, held.stop), site.label or held.name
            steps = (rest[0], rest[1]) if rest and rest[2] else None
            view = TensorView(self._machine, held.buffer, offset, limit, site.spec, first, second, label, steps)
        self[key] = view
        return view
