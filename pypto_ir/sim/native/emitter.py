"""A `vf.func` as an LLVM module: its entry and exit, its control flow, and its faults.

The module defines `void run(frame, ub, bitmaps, runs, log)`. `frame` holds 64-bit words: those of `Frame`, then
the arguments, with floats as doubles. If a tile is planned, the extent of each tile follows. Last comes a byte for each
notice.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

from llvmlite import ir
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis import vector_timing as timing
from pypto_ir.dialects.structure import Jump, Loop, as_branch, as_exit, as_loop
from pypto_ir.dialects.vf.function import FuncOp
from pypto_ir.dialects.vf.registers import UBPointerType
from pypto_ir.sim.llvm.builder import F64, I1, I64, PTR, Value, zero
from pypto_ir.sim.native.log import AccessLog
from pypto_ir.sim.native.lowering import Lowering, lowering_of
from pypto_ir.sim.native.memory import LIST_RUNS, LIST_RUNS_DECLARES, POINTER, Access, UnifiedBuffer
from pypto_ir.sim.native.registers import Unsupported, native_type
from pypto_ir.sim.native.staging import Staging
from pypto_ir.sim.native.surplus import Surplus
from pypto_ir.sim.registers import Saturation
from pypto_ir.sim.semantics import Fault
from pypto_ir.target.costs import Costs

FUEL = 1 << 24
"""The loop trips that one call may take. Filling all of UB byte by byte takes a sixtieth of that."""


class Frame(IntEnum):
    FAILED = 0
    """The number of the check that failed, counted from 1, or 0."""
    NUMBER = auto()
    """The address or other number that it failed on."""
    POINTER = auto()
    BUSY_CYCLES = auto()
    RUNS_BYTES = auto()
    LOG_WORDS = auto()
    LOG_HASH = auto()
    AR = auto()
    """Read on entry too."""
    VECTOR_MASK = auto()
    """It and its upper word are only read."""
    VECTOR_MASK_UPPER = auto()
    ARGUMENTS = auto()


class Check(NamedTuple):
    op: Operation
    kind: str
    cause: str | Access


class Notice(NamedTuple):
    """A finding that does not stop the call."""

    op: Operation
    kind: str
    message: str
    warns: bool


class _Join(NamedTuple):
    """Where jumps arrive, and the variables that they leave their values in."""

    block: Any
    variables: list[Value]
    receivers: Sequence[SSAValue]


class Emitter(Lowering):
    def __init__(
        self,
        function: FuncOp,
        capacity: int,
        costs: Costs,
        has_half: bool,
        saturation: Saturation,
        has_extents: bool,
        records: bool,
    ) -> None:
        run = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [PTR] * 5), "run")
        for parameter in run.args:
            parameter.add_attribute("noalias")
        entry, body, self._exit = (run.append_basic_block(name) for name in ("entry", "body", "exit"))
        ir.IRBuilder(entry).branch(body)
        super().__init__(body, has_half)
        self.saturation, self.uses_vector_mask = saturation, False
        self._frame, data, bitmaps, runs, log = run.args
        self.checks: list[Check] = []
        self.notices: list[Notice] = []
        self._noticed: list[Value] = []
        self._op: Operation = function
        self._joins: dict[tuple[Operation | None, bool], _Join] = {}
        self._fuel = self.variable(I64, I64(FUEL))
        self._port_counts = timing.port_counts(costs)
        self._port_use = {port: self.variable(I64, I64(0)) for port in self._port_counts}
        self._log = AccessLog(self, log, lambda: self._op)
        self.staging, self.surplus = Staging(self), Surplus(self, has_extents)
        self._tail = Frame.ARGUMENTS + len(function.body.block.args)
        for variable in (self._ar, self._squeeze_start):
            self.store(self.read(self._word(Frame.AR), I64), variable)
        try:
            pointers = self._read_arguments(function.body.block.args)
            extents = self._word(self._tail) if has_extents else None
            self._tail += 2 * pointers * has_extents
            self.ub = UnifiedBuffer(
                self, data, bitmaps, capacity, pointers, self._fail_access, self._log, extents, records
            )
            self._emit_block(function.body.block)
        except Unsupported as error:
            raise Fault(
                "invalid", f"{error} cannot run in a vector function; move it to the kernel", self._op
            ) from None
        if not self.block.is_terminated:
            self.branch(self._exit)
        self._finish(runs)

    def text(self) -> str:
        if not self.ub.records:
            return str(self.module)
        lines = str(self.module).splitlines()
        return "\n".join(line for line in lines if not line.startswith(LIST_RUNS_DECLARES)) + LIST_RUNS

    def _word(self, place: int) -> Value:
        return self.offset(self._frame, 8 * place)

    def _read_arguments(self, arguments: Sequence[SSAValue]) -> int:
        pointers = 0
        for place, argument in enumerate(arguments, Frame.ARGUMENTS):
            word, kind = self._word(place), native_type(argument.type)
            if isinstance(argument.type, UBPointerType):
                self.values[argument] = self.insert_value(POINTER([0, pointers]), self.read(word, I64), 0)
                pointers += 1
            elif isinstance(argument.type, IndexType | IntegerType):
                self.values[argument] = self.resize(self.read(word, I64), kind.width)
            else:
                self.values[argument] = self.fptrunc(self.read(word, F64), kind)
        return pointers

    def _finish(self, runs: Value) -> None:
        self.position_at_end(self._exit)
        self.staging.finish()
        for place, noticed in enumerate(self._noticed):
            self.write(self.offset(self._word(self._tail), place), self.resize(self.load(noticed), 8))
        if self.ub.records:
            self._write_records(runs)
        self.ret_void()

    def _write_records(self, runs: Value) -> None:
        busiest = I64(0)
        for port, count in self._port_counts.items():
            cycles = self.op("udiv", self.op("add", self.load(self._port_use[port]), count - 1), count)
            busiest = self.intrinsic("umax", busiest, cycles)
        self.write(self._word(Frame.BUSY_CYCLES), busiest)
        kept = {Frame.LOG_WORDS: self._log.length, Frame.LOG_HASH: self._log.hash, Frame.AR: self._ar}
        for place, variable in kept.items():
            self.write(self._word(place), self.load(variable))
        end = self.ub.list_runs(runs)
        self.write(self._word(Frame.RUNS_BYTES), self.sub(self.ptrtoint(end, I64), self.ptrtoint(runs, I64)))

    def vector_mask(self) -> Value:
        self.uses_vector_mask = True
        return self.read(self._word(Frame.VECTOR_MASK), ir.IntType(128))

    def fail_if(self, condition: Value, kind: str, message: str, number: Value) -> None:
        self._check(condition, Check(self._op, kind, message), number, I64(0))

    def report_if(
        self, condition: Value, kind: str, message: str, warns: bool = False, op: Operation | None = None
    ) -> None:
        self.notices.append(Notice(op or self._op, kind, message, warns))
        self._noticed.append(noticed := self.variable(I1, I1(0)))
        self.store(self.or_(self.load(noticed), self.any(condition)), noticed)

    def _fail_access(self, condition: Value, access: Access, pointer: Value) -> None:
        check = Check(self._op, "out-of-bounds", access)
        self._check(condition, check, self.extract_value(pointer, 0), self.extract_value(pointer, 1))

    def _check(self, fails: Value, check: Check, number: Value, pointer: Value) -> None:
        self.checks.append(check)
        failed, passed = self.append_basic_block("failed"), self.append_basic_block("passed")
        self.cbranch(fails, failed, passed).set_weights([1, 1 << 20])
        self.position_at_end(failed)
        for place, value in ((Frame.FAILED, I64(len(self.checks))), (Frame.NUMBER, number), (Frame.POINTER, pointer)):
            self.write(self._word(place), value)
        self.branch(self._exit)
        self.position_at_end(passed)

    def _count(self, variable: Value, amount: int) -> Value:
        total = self.op("add", self.load(variable), amount)
        self.store(total, variable)
        return total

    def _emit_block(self, block: Block) -> None:
        for port, use in timing.port_use(block).items():
            self._count(self._port_use[port], use)
        for op in block.ops:
            self._op = op
            if leaving := as_exit(op):
                if leaving.jump is Jump.RETURN:
                    self.branch(self._exit)
                else:
                    join = self._joins[leaving.destination, leaving.jump is Jump.REPEAT]
                    self._jump(join, leaving.values)
            elif op.regions:
                self._emit_structure(op)
            else:
                self._emit_op(op)

    def _emit_op(self, op: Operation) -> None:
        kinds = [native_type(kind) for kind in op.result_types]
        if (lower := lowering_of(type(op))) is None:
            raise Unsupported(op.name)
        made = lower(self, op)
        results = () if made is None else made if isinstance(made, tuple) else (made,)
        for result, value, kind in zip(op.results, results, kinds, strict=True):
            self.values[result] = self.bitcast(value, kind)
        self.surplus.propagate(op)

    def _join(self, name: str, values: Sequence[SSAValue]) -> _Join:
        return _Join(
            self.append_basic_block(name), [self.variable(native_type(value.type)) for value in values], values
        )

    def _jump(self, join: _Join, values: Sequence[SSAValue]) -> None:
        for variable, value in zip(join.variables, values, strict=True):
            self.store(self[value], variable)
        self.surplus.flow(values, join.receivers)
        self.branch(join.block)

    def _arrive(self, join: _Join) -> list[Value]:
        self.position_at_end(join.block)
        return [self.load(variable) for variable in join.variables]

    def _emit_structure(self, op: Operation) -> None:
        after = self._joins[op, False] = self._join("after", op.results)
        if loop := as_loop(op):
            self._emit_loop(loop, after)
        elif branch := as_branch(op):
            sides = self.append_basic_block("then"), self.append_basic_block("else")
            self.cbranch(self[branch.condition], *sides)
            for side, block in zip(sides, (branch.then, branch.otherwise), strict=True):
                self.position_at_end(side)
                if block is None:
                    self._jump(after, ())
                else:
                    self._emit_block(block)
        else:
            self._emit_block(op.regions[0].block)
        self.values.update(zip(op.results, self._arrive(after), strict=True))

    def _emit_loop(self, loop: Loop, after: _Join) -> None:
        head = self._joins[loop.op, True] = self._join("head", loop.carried)
        upcoming = self.variable(I64)
        if loop.bounds is not None:
            start, stop, step = (self.resize(self[value], 64, signed=True) for value in loop.bounds[1:])
            self.store(start, upcoming)
        self._jump(head, loop.inits)
        self.values.update(zip(loop.carried, self._arrive(head), strict=True))
        if loop.bounds is not None:
            counter = self.load(upcoming)
            falls = self.compare(step, "<", 0)
            goes_on = self.select(falls, self.compare(counter, ">", stop), self.compare(counter, "<", stop))
            trip, ended = self.append_basic_block("trip"), self.append_basic_block("ended")
            self.cbranch(goes_on, trip, ended)
            self.position_at_end(ended)
            self._jump(after, loop.carried)
            self.position_at_end(trip)
            self.store(self.intrinsic("sadd.sat", counter, step), upcoming)
            self.values[loop.bounds.counter] = self.resize(counter, native_type(loop.bounds.counter.type).width)
        message = "this vector function was still looping after {} trips; check the loop's bounds and exits"
        self.fail_if(self.compare(self._count(self._fuel, -1), "<", zero(I64)), "deadlock", message, I64(FUEL))
        self._emit_block(loop.body)
