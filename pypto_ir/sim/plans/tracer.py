"""The `Machine` that semantics are traced on, with its buffers and views. It lacks whatever a plan cannot do.

A launch pauses the cycle collector, so a trace must leave no cycle of references behind.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import Any, NamedTuple, NoReturn

import numpy as np
from xdsl.ir import Attribute, Operation

from pypto_ir.dialects.tile.windows import Axes, row_axis
from pypto_ir.dialects.types import scalar_type
from pypto_ir.sim.chip.cores import CoreState, base_of
from pypto_ir.sim.chip.operands import Operands
from pypto_ir.sim.chip.timing import Announced
from pypto_ir.sim.engine.history import ADD, READ, WRITE
from pypto_ir.sim.engine.steps import ABSOLUTE
from pypto_ir.sim.memory import Buffer, Packing, Region
from pypto_ir.sim.numerics.deferred import NoPlan
from pypto_ir.sim.plans.arrays import Traced
from pypto_ir.sim.plans.recorder import Recorder, Storage, Strided
from pypto_ir.sim.registers import Registers
from pypto_ir.sim.scalar.arithmetic import width_of
from pypto_ir.sim.views import Area, TensorView, TileView
from pypto_ir.sim.views.tensors import Slide
from pypto_ir.target import DType, Space

_FARTHEST = 1 << 47
"""No window moves further, so sums of shifts do not overflow."""


class Varying:
    """An argument that the plan must leave open. It can be scaled, and that is all."""

    def __init__(self, word: int, value: Any, kind: Attribute | None, scale: int = 1) -> None:
        self.word, self.value, self.kind, self.scale = word, value, kind, scale

    def __mul__(self, factor: int) -> Varying:
        return Varying(self.word, self.value, self.kind, self.scale * factor)

    def __bool__(self) -> NoReturn:
        raise NoPlan

    def __eq__(self, other: object) -> NoReturn:
        raise NoPlan


class Window(NamedTuple):
    """How the varying arguments move the accesses to one buffer."""

    slides: list[dict[str, int]]
    least_shift: int
    most_shift: int


class TracedPackings:
    def __init__(self, real: Buffer) -> None:
        self._real = real
        self.expected: dict[int, Packing | None] = {}
        self.noted: list[Packing] = []

    def at(self, address: int) -> Packing | None:
        if self.noted:
            raise NoPlan
        return self.expected.setdefault(address, self._real.packings.at(address))

    def note(self, packing: Packing) -> None:
        self.noted.append(packing)


class TracedBuffer(Buffer):
    packings: TracedPackings

    def __init__(self, real: Buffer, base: int, recorder: Recorder) -> None:
        self.real, self.storage, self._recorder = real, Storage(base, real.data), recorder
        self._whole = Traced(recorder, Strided(real.data, self.storage))
        super().__init__(real.space, real.title, self._whole)  # type: ignore[arg-type]
        self.packings = TracedPackings(real)

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any], start: int, strides: tuple[int, ...]) -> Any:
        return Traced(self._recorder, Strided(self.real.view(shape, dtype, start, strides), self.storage))

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return Traced(self._recorder, self._recorder.temporary(np.empty(shape, dtype)))


class _TracedTile(TileView):
    machine: Tracer  # type: ignore[assignment]

    def flat(self, start: Any, count: int, dtype: DType | None = None) -> Area:
        if not isinstance(start, Varying):
            return super().flat(start, count, dtype)
        area = super().flat(start.value * start.scale, count, dtype)
        room = self.extent or range(len(area.buffer.data))
        self.machine.slide(area, [(start, None)], max(room.start, 0), min(room.stop, len(area.buffer.data)))
        return area


class _TracedTensor(TensorView):
    machine: Tracer  # type: ignore[assignment]
    address: Varying

    def window(self, offsets: Sequence[Any], axes: Axes, shape: tuple[int, int], of_tile: bool = False) -> Area:
        if self.dtype.width < 8:
            raise NoPlan
        area = super().window([it.value * it.scale for it in offsets], axes, shape, of_tile)
        if area.regions:
            self.machine.slide(area, [*zip(offsets, self.slides(axes, shape), strict=True)], *self.limit, self.address)
        return area

    def parts_inside(
        self, offsets: Sequence[Any], axes: Axes, shape: tuple[int, int], paired: int | None
    ) -> list[tuple[int, int, Area]]:
        """The plan holds only at this edge, though the window may move along it."""
        values = [it.value * it.scale for it in offsets]
        if self.steps is not None or len(cuts := self.cuts_inside(values, axes, shape, paired)) != 1:
            raise NoPlan
        area = self.window(offsets, axes, cuts[0], True)
        assert self.machine.window is not None
        slides = self.machine.window.slides
        for axis, kept, size in zip(axes, cuts[0], shape, strict=True):
            if kept < size:
                if axis is None or values[axis] + kept < self.shape[axis]:  # its memory ends first
                    raise NoPlan
                # At another index of an outer axis, rows may run on.
                for slide in slides[0 if axis == row_axis(axes) else axis : axis + 1]:
                    slide["low"] = slide["high"] = slide["planned"]
        return [(0, 0, area)]

    def flat(self, start: Any, count: int) -> Area:
        area = super().flat(start.value * start.scale, count)
        self.machine.slide(area, [(start, None)], *self.limit, self.address)
        return area


class TracedOperands(Operands):
    def __init__(self, tracer: Tracer, core: CoreState) -> None:
        super().__init__(tracer, core.seat.memory, core.seat.descriptions)  # type: ignore[arg-type]
        self._tracer = tracer

    def varying(self, word: int, value: Any, kind: Attribute | None) -> Any:
        return Varying(word, value, kind)

    def new_tile(self, *details: Any) -> TileView:
        return _TracedTile(*details)

    def new_tensor(self, machine: Any, buffer: Buffer, *details: Any) -> TensorView:
        return TensorView(machine, self._tracer.traced(buffer, ABSOLUTE), *details)

    def moving_tensor(self, key: tuple[int, ...], word: int) -> Any:
        tensor = _TracedTensor.__new__(_TracedTensor)
        vars(tensor).update(vars(self[key]), address=Varying(word, key[1], None))
        return tensor


class _ElementRecorder:
    """Stands in for the `DataCache`."""

    def __init__(self) -> None:
        self.place: tuple[Buffer, DType] | None = None
        self.stored: Varying | None = None

    def load(self, op: Operation, element: Area) -> None:
        self._take(element)
        element.announce_read()

    def store(self, element: Area, value: Varying) -> None:
        fits = width_of(value.kind) if element.dtype.is_int() else value.kind == scalar_type(element.dtype)
        if not fits or element.buffer.space is Space.DDR:  # Python follows the dirty lines of GM
            raise NoPlan
        self._take(element)
        self.stored = value
        element.announce_write()

    def _take(self, element: Area) -> None:
        if self.place is not None or element.dtype is DType.BOOL or scalar_type(element.dtype) is None:
            raise NoPlan
        self.place = element.buffer, element.dtype


class Tracer:
    def __init__(self, core: CoreState, order: int, recorder: Recorder) -> None:
        self._core, self._recorder = core, recorder
        self.target, self.core, self.order = core.target, core.core, order
        self.data_cache = _ElementRecorder()
        self.buffers: dict[Buffer, TracedBuffer] = {}
        self.own_registers: Registers | None = None
        self.accesses: list[Announced] = []
        self.causes: dict[int, int] = {}
        self.cycles: float | None = None
        self.findings: list[tuple[str, str, tuple[Any, ...], str | None]] = []
        self.window: Window | None = None

    @property
    def registers(self) -> Registers:
        self.own_registers = self.own_registers or self._core.registers.copy()
        return self.own_registers

    def traced(self, real: Buffer, base: int) -> TracedBuffer:
        if real not in self.buffers:
            self.buffers[real] = TracedBuffer(real, base, self._recorder)
        return self.buffers[real]

    def buffer(self, space: Space, subblock: int = 0) -> Buffer:
        return self.traced(self._core.buffer(space, subblock), base_of(space, subblock))

    def slide(
        self,
        area: Area,
        moves: list[tuple[Varying, Slide | None]],
        start: int,
        stop: int,
        address: Varying | None = None,
    ) -> None:
        """Let `area` move within these bytes of its buffer. An argument without a `Slide` counts elements."""
        assert isinstance(area.buffer, TracedBuffer)
        if self.window is not None or area.dtype.width < 8:
            raise NoPlan
        slides = [_slide(argument, slide, area.dtype.nbytes()) for argument, slide in moves]
        slides += [_slide(address, None, 1)] if address is not None else []
        lowest, highest = min(it.start for it in area.regions), max(it.stop for it in area.regions)
        self.window, area.buffer.storage.slides = Window(slides, start - lowest, stop - highest), True

    def reading(self, buffer: Buffer, region: Region, label: str) -> None:
        self.accesses.append(Announced(buffer, region, label, READ))

    def writing(self, buffer: Buffer, region: Region, label: str, atomic: bool = False) -> None:
        assert isinstance(buffer, TracedBuffer)
        if buffer.real in self._core.seat.memory.guarded:
            raise NoPlan
        self.accesses.append(Announced(buffer, region, label, ADD if atomic else WRITE))

    def undefine(self, cause: int) -> None:
        self.causes[len(self.accesses) - 1] = cause

    def report(self, kind: str, message: str, *where: Any) -> None:
        self.findings.append((kind, message, where, None))

    def warn(self, kind: str, message: str, *where: Any) -> None:
        self.findings.append((kind, message, where, "warning"))

    def spend(self, cycles: float) -> None:
        self.cycles = cycles


def _slide(argument: Varying, slide: Slide | None, size: int) -> dict[str, int]:
    """Return the fields of the engine's `Slide`, which counts in the argument's own unit."""
    value, scale = argument.value, argument.scale
    if slide is None:
        low, high, unit, step = value - _FARTHEST, value + _FARTHEST, 1, scale * size
    else:
        low, high, unit = 0, slide.last // scale, slide.unit // gcd(slide.unit, scale)
        step = unit * scale // slide.unit * slide.step
        high = min(high, _FARTHEST // max(abs(step), 1))
    if not low <= value <= high or abs(step) > _FARTHEST or abs(value) > 1 << 62:
        raise NoPlan
    return {"word": argument.word, "planned": value, "low": low, "high": high, "unit": unit, "step": step}
