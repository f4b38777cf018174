"""The views of tiles and tensors that instructions capture when they are issued."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from xdsl.ir import Attribute

from pypto_ir.dialects.types import TensorSpec, TileSpec
from pypto_ir.sim.chip.global_memory import GlobalMemory
from pypto_ir.sim.semantics import Fault, Machine
from pypto_ir.sim.views import TensorView, TileView

_MOST_VIEWS = 1024


class Description(NamedTuple):
    """What is static about a tile or a tensor."""

    spec: TileSpec | TensorSpec
    label: str


class Operands(dict[tuple[int, ...], TileView | TensorView]):
    """One core's views, by the words that the scalar unit holds them in.

    Those are the number of the description, or 0 for no value, and the address. A tile goes on with its valid shape and
    its extent, and a tensor with its shape, strides and steps. A view is made when an instruction first captures it,
    since a kernel may describe a null one and never use it.
    """

    def __init__(self, machine: Machine, memory: GlobalMemory, descriptions: Mapping[int, Description]) -> None:
        self._machine, self._memory, self._descriptions = machine, memory, descriptions

    def __missing__(self, key: tuple[int, ...]) -> TileView | TensorView:
        if not key[0]:
            raise Fault("invalid", "an operand has no value on this path; assign it on every path that leads here")
        if len(self) >= _MOST_VIEWS:
            self.clear()
        (spec, label), address = self._descriptions[key[0]], key[1]
        view: TileView | TensorView
        if isinstance(spec, TileSpec):
            rows, cols, _, offset, size = key[2:]
            extent = range(address - offset, address - offset + size) if size else None
            view = self.new_tile(self._machine, spec, address, rows, cols, label, extent)
        else:
            held, offset = self._memory.locate(address, f"`{label}`" if label else "the tensor")
            rank, limit = len(spec.shape), (held.start, held.stop)
            shape, strides, steps = key[2 : 2 + rank], key[2 + rank : -3], key[-3:-1] if key[-1] else None
            details = offset, limit, spec, shape, strides, label or held.name, steps
            view = self.new_tensor(self._machine, held.buffer, *details)
        self[key] = view
        return view

    # A trace overrides the rest.

    def new_tile(self, *details: Any) -> TileView:
        return TileView(*details)

    def new_tensor(self, machine: Any, buffer: Any, *details: Any) -> TensorView:
        return TensorView(machine, buffer, *details)

    def varying(self, word: int, value: Any, kind: Attribute | None) -> Any:
        """Return a scalar that has no part in choosing the plan. `word` is its place among the argument words."""
        return value

    def moving_tensor(self, key: tuple[int, ...], word: int) -> Any:
        """Return a tensor whose address, at `word`, has no part in choosing the plan."""
        return self[key]
