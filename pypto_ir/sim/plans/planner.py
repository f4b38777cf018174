"""Turns a trace into the engine's `Plan`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType

from pypto_ir.dialects.types import scalar_type
from pypto_ir.sim.chip.cores import Chip, CoreState
from pypto_ir.sim.chip.timing import duration
from pypto_ir.sim.engine.plans import ANY_REGISTERS, Element, PackingUse, Plan, PlannedAccess, Slide
from pypto_ir.sim.engine.steps import ABSOLUTE
from pypto_ir.sim.llvm.subset import Constants, address_of
from pypto_ir.sim.numerics import Array
from pypto_ir.sim.numerics.deferred import NoPlan
from pypto_ir.sim.plans.recorder import Give, Recorder
from pypto_ir.sim.plans.tracer import TracedBuffer, TracedOperands, Tracer, Window
from pypto_ir.sim.scalar.arithmetic import routine_of
from pypto_ir.sim.scalar.sites import Prepared
from pypto_ir.sim.semantics import Fault


class Traced(NamedTuple):
    """What a plan with guards came from, for the executions whose data fails one."""

    prepared: Prepared
    words: Sequence[int]
    tracer: Tracer


class Planner:
    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self.forget()

    def forget(self) -> None:
        """Drop all plans. None may be in use."""
        self._constants = Constants()
        self.guarded: dict[int, Traced] = {}
        """By the address of their first step."""
        self.notices: list[tuple[Array, Give]] = []

    def plan(self, core: CoreState, prepared: Prepared, words: Sequence[int], order: int) -> Plan | None:
        """Return None if the instruction must run through its semantics, which also give any fault its words."""
        if not prepared.is_traceable:
            return None
        recorder = Recorder(self._constants, self._chip.worklists)
        tracer = Tracer(core, order, recorder)
        try:
            prepared.semantics(tracer, prepared.op, *prepared.decode(words, TracedOperands(tracer, core)))
            plan = self._build(core, prepared, tracer, recorder)
        except (NoPlan, Fault, AttributeError, TypeError, ValueError, IndexError, OverflowError):
            return None
        if recorder.has_guards:
            self.guarded[address_of(plan.steps)] = Traced(prepared, words, tracer)
        self.notices += recorder.notices
        # What the trace reports holds for every execution, and the log keeps only the first.
        for kind, message, where, severity in tracer.findings:
            self._chip.log.at_ops(kind, message, *(where or (prepared.op,)), severity=severity)
        return plan

    def _build(self, core: CoreState, prepared: Prepared, tracer: Tracer, recorder: Recorder) -> Plan:
        build, packed = self._constants.struct, self._chip.packings.native
        window, element = tracer.window or Window([], 0, 0), self._element(tracer)
        if (prepared.op.results and element is None) or (recorder.has_guards and tracer.window):
            raise NoPlan
        on_chip = [
            (buffer.storage.base, buffer) for buffer in tracer.buffers.values() if buffer.storage.base != ABSOLUTE
        ]
        expected = [(base, address, it) for base, buffer in on_chip for address, it in buffer.packings.expected.items()]
        noted = [(base, it.start, it) for base, buffer in on_chip for it in buffer.packings.noted]
        lists: dict[str, list[Any]] = {
            "expected": [build(PackingUse, base=base, address=at, packed=packed(it)) for base, at, it in expected],
            "noted": [build(PackingUse, base=base, address=at, packed=packed(it)) for base, at, it in noted],
            "slides": [build(Slide, **fields) for fields in window.slides],
            "accesses": self._accesses(core, prepared, tracer),
        }
        cycles, uses_bus = duration(prepared.pace, tracer.accesses, tracer.cycles)
        return build(
            Plan,
            **lists,
            expected_count=len(expected),
            noted_count=len(noted),
            slide_count=len(window.slides),
            access_count=len(lists["accesses"]),
            registers=self._registers(core, tracer),
            least_shift=window.least_shift,
            most_shift=window.most_shift,
            bases=sum(1 << base for base, _ in on_chip),
            steps=recorder.finish(),
            element=element,
            work=recorder.work,
            uses_bus=uses_bus,
            cycles=float(cycles),
        )

    def _accesses(self, core: CoreState, prepared: Prepared, tracer: Tracer) -> list[PlannedAccess]:
        checker, built = self._chip.checker, []
        for buffer, region, label, mode in tracer.accesses:
            assert isinstance(buffer, TracedBuffer)
            if not region.run:
                continue
            base, is_global = buffer.storage.base, buffer.storage.base == ABSOLUTE
            access = self._constants.struct(
                PlannedAccess,
                touch=checker.touch(prepared.op, prepared.pace.pipe, mode, label, region),
                start=region.start,
                slides=buffer.storage.slides,
                base=base,
                history=checker.history(buffer.real) if is_global else None,
                lines=core.seat.bus.lines(buffer.real) if is_global else None,
            )
            built.append(access)
        return built

    @staticmethod
    def _registers(core: CoreState, tracer: Tracer) -> int:
        if (seen := tracer.own_registers) is None:
            return ANY_REGISTERS
        if seen != core.registers or seen.state() is None:
            raise NoPlan
        return core.native.special_registers

    def _element(self, tracer: Tracer) -> Element | None:
        if tracer.data_cache.place is None:
            return None
        (buffer, dtype), stored = tracer.data_cache.place, tracer.data_cache.stored
        assert isinstance(buffer, TracedBuffer)
        kind, bits, cast = scalar_type(dtype), IntegerType(dtype.width), 0
        if kind is not None and dtype.is_float():
            cast = routine_of(arith.BitcastOp, *((kind, bits) if stored is None else (bits, kind)))
        return self._constants.struct(
            Element,
            buffer=buffer.real.address,
            nbytes=len(buffer.data),
            word=-1 if stored is None else stored.word,
            is_signed=dtype.is_signed(),
            cast=cast,
        )
