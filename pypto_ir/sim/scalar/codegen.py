"""Turns the program of one kind of core into a Python generator, which drives a `ScalarUnit`.

The generator yields whenever the scalar unit cannot go on by itself. Its source holds only names that we make and
integers: every other value, and so all of the user's text, reaches it as an object.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from traceback import walk_tb
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.dialects import interp, pipe
from pypto_ir.dialects.declaration import OptionParam
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.structure import Branch, Exit, Jump, Loop, as_branch, as_exit, as_loop
from pypto_ir.dialects.system import control, ranks, scalars
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.dialects.tile.descriptors import DimOp
from pypto_ir.dialects.types import PointerType, TensorType
from pypto_ir.sim.chip.operands import Site
from pypto_ir.sim.chip.timing import pace_of
from pypto_ir.sim.execution import Capture, Prepared
from pypto_ir.sim.scalar.arith_source import HELPERS, arith_source
from pypto_ir.sim.scalar.arithmetic import ROUNDINGS, conversion_to, width_of, wrap
from pypto_ir.sim.scalar.issuing import binding_key, capture_for, guards_of, tuple_source
from pypto_ir.sim.semantics import Fault, Semantics, semantics_of
from pypto_ir.sim.sync.rank import Rank
from pypto_ir.target import Pipe

# Python's own limits are 20 loops and 100 indents.
_DEEPEST_LOOP = 20
_DEEPEST_INDENT = 95

_SYNC_METHODS: dict[type[Operation], str] = {
    pipe.SyncSrcOp: "flags.set",
    pipe.SyncDstOp: "flags.wait",
    pipe.MutexLockOp: "mutexes.lock",
    pipe.MutexUnlockOp: "mutexes.unlock",
    pipe.SetCrossCoreOp: "signals.set",
    pipe.WaitCrossCoreOp: "signals.wait",
    pipe.SyncAllOp: "signals.sync_all",
}
_CORE_IDS: dict[type[Operation], str] = {
    scalars.BlockOp: "unit.core.block",
    scalars.BlockNumOp: "unit.block_num",
    scalars.SubblockIdxOp: "unit.core.subblock",
}


def _checked(position: int, length: int) -> int:
    if not 0 <= position < length:
        raise Fault("out-of-bounds", f"position {position} is outside {length} entries; keep it in 0..{length - 1}")
    return position


def _checked_step(step: int) -> int:
    if not step:
        raise Fault("invalid", "the loop's step is 0, so it would never end; use another step")
    return step


@dataclass(frozen=True)
class CoreProgram:
    start: Callable[..., Iterator[None]]
    """Takes the scalar unit, then the kernel's arguments. A tensor is an (address, shape, strides) triple."""
    origins: Sequence[Operation]
    """The op behind each line of the source."""

    def op_that_raised(self, error: BaseException) -> Operation:
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code is self.start.__code__]
        return self.origins[lines[0] - 1]


@dataclass
class _PythonLoop:
    op: Operation
    passing: dict[int, tuple[_PythonLoop, str]] = field(default_factory=dict)
    """The jumps that leave it for a loop further out: by their code, that loop and the statement to run there."""


class _Writer:
    def __init__(self, program: interp.ProgramOp, core: CoreOp) -> None:
        self.program, self.core = program, core
        self.lines: list[str] = []
        self.origins: list[Operation] = []
        self.objects: dict[str, Any] = {**HELPERS, "checked": _checked, "checked_step": _checked_step}
        self.names: dict[SSAValue, str] = {}
        self.locals: dict[str, str] = {}
        """What the function looks up once, before its first op."""
        self.sites: dict[tuple[object, str], str] = {}
        self.loops: list[_PythonLoop] = []
        self.guards = {guard for op in core.walk() if isinstance(op, interp.IssueOp) for guard in guards_of(op)}
        self.op: Operation = core
        self.indent = 1

    def compile(self) -> CoreProgram:
        arguments = [self.name(argument) for argument in self.program.body.block.args]
        for argument, label in zip(self.program.body.block.args, self.program.arg_names, strict=True):
            if isinstance(argument.type, TensorType):
                name = self.name(argument)
                self.emit(f"{name} = ({self.site(argument.type, label.data)}, *{name})")
        self.block(self.core.body.block)
        head = [f"def start(unit, {', '.join(arguments)}):", " jump, fuel = 0, unit.fuel", " yield"]
        head += [f" {name} = {source}" for source, name in self.locals.items()]
        exec(compile("\n".join(head + self.lines), "<core program>", "exec"), self.objects)
        return CoreProgram(self.objects["start"], [self.core] * len(head) + self.origins)

    def emit(self, *statements: str) -> None:
        self.lines += [" " * self.indent + statement for statement in statements]
        self.origins += [self.op] * len(statements)

    @contextmanager
    def suite(self, header: str) -> Iterator[None]:
        if self.indent >= _DEEPEST_INDENT:
            raise refuse(self.op, f"control flow nests over {_DEEPEST_INDENT - 1} deep here; flatten it")
        self.emit(header)
        self.indent += 1
        before = len(self.lines)
        yield
        if len(self.lines) == before:
            self.emit("pass")
        self.indent -= 1

    def name(self, value: SSAValue) -> str:
        return self.names.setdefault(value, f"v{len(self.names)}")

    def name_of(self, thing: object) -> str:
        name = f"k{len(self.objects)}"
        self.objects[name] = thing
        return name

    def local(self, source: str) -> str:
        return self.locals.setdefault(source, f"u{len(self.locals)}")

    def lane(self, which: Pipe) -> str:
        return self.local(f"unit.core.lanes.get({which.value!r})")

    def site(self, kind: Any, label: str) -> str:
        if (kind, label) not in self.sites:
            self.sites[kind, label] = self.name_of(Site(kind.data, label))
        return self.sites[kind, label]

    def source(self, given: Any) -> str:
        """An operand, an index, a list of either, or None."""
        if isinstance(given, SSAValue):
            return self.name(given)
        if given is None or isinstance(given, int):
            return f"({given})"
        return tuple_source(map(self.source, given))

    def assign(self, targets: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        if pairs := [pair for pair in zip(targets, values, strict=True) if pair[0] is not pair[1]]:
            self.emit(" = ".join(", ".join(map(self.name, side)) for side in zip(*pairs, strict=True)))

    def block(self, block: Block) -> None:
        for op in block.ops:
            self.op = op
            if loop := as_loop(op):
                self.loop(loop)
            elif branch := as_branch(op):
                self.branch(branch)
            elif leaving := as_exit(op):
                self.exit(leaving)
            elif isinstance(op, control.ScopeOp):
                self.scope(op)
            elif isinstance(op, interp.IssueOp):
                self.issue(op)
            elif isinstance(op, pipe.SyncOp):
                if op not in self.guards:
                    self.sync(op)
            elif isinstance(op, interp.UndefineOp):
                self.emit(
                    f"{self.local('unit.lifetimes.begin')}({self.source(op.allocation)}, {self.source(op.addresses)})"
                )
            elif isinstance(op, arith.ConstantOp):
                self.constant(op)
            elif isinstance(op, scalars.SetCellOp):
                self.emit(f"{self.cell(op)} = {self.name(op.value)}")
            elif (value := self.expression(op)) is not None:
                self.emit(f"{self.name(op.results[0])} = {value}")
            else:
                self.arith(op)

    # Control flow

    @contextmanager
    def python_loop(self, op: Operation, header: str) -> Iterator[None]:
        if len(self.loops) == _DEEPEST_LOOP:
            raise refuse(op, f"over {_DEEPEST_LOOP} loops and calls that return early nest here; flatten them")
        self.loops.append(_PythonLoop(op))
        with self.suite(header):
            yield
        for code, (destination, statement) in self.loops.pop().passing.items():
            if destination is self.loops[-1]:
                self.emit(f"if jump == {code}: jump = 0; {statement}")
            else:
                self.emit(f"if jump == {code}: break")

    def loop(self, loop: Loop) -> None:
        self.assign(loop.carried, loop.inits)
        self.names.update(zip(loop.op.results, map(self.name, loop.carried), strict=True))
        header = "while True:"
        if loop.bounds is not None:
            counter, start, stop, step = map(self.name, loop.bounds)
            header = f"for {counter} in range({start}, {stop}, {step} or checked_step({step})):"
        with self.python_loop(loop.op, header):
            self.emit("fuel -= 1", f"if not fuel: fuel = unit.pause({self.name_of(loop.op)}); yield")
            self.block(loop.body)

    def branch(self, branch: Branch) -> None:
        with self.suite(f"if {self.name(branch.condition)}:"):
            self.block(branch.then)
        if branch.otherwise is not None:
            with self.suite("else:"):
                self.block(branch.otherwise)

    def scope(self, op: control.ScopeOp) -> None:
        if any(isinstance(inner, control.LeaveOp) and inner.destination() is op for inner in op.walk()):
            with self.python_loop(op, "while True:"):
                self.block(op.body.block)
                self.emit("break")
        else:
            self.block(op.body.block)

    def exit(self, leaving: Exit) -> None:
        if leaving.destination is None:
            self.emit("return")
            return
        loop = as_loop(leaving.destination)
        self.assign(loop.carried if loop else leaving.destination.results, leaving.values)
        if leaving.jump is Jump.FALL:
            return
        statement = "continue" if leaving.jump is Jump.REPEAT else "break"
        depth = next(depth for depth, outer in enumerate(self.loops) if outer.op is leaving.destination)
        crossed, code = self.loops[depth + 1 :], 2 * depth + 1 + (leaving.jump is Jump.REPEAT)
        for inner in crossed:
            inner.passing[code] = self.loops[depth], statement
        self.emit(f"jump = {code}; break" if crossed else statement)

    # Scalars

    def constant(self, op: arith.ConstantOp) -> None:
        kind = op.result.type
        if isinstance(op.value, IntegerAttr) and (width := width_of(kind)):
            self.names[op.result] = f"({wrap(op.value.value.data, width)})"
        elif isinstance(op.value, FloatAttr) and kind in ROUNDINGS:
            self.names[op.result] = self.name_of(ROUNDINGS[kind](op.value.value.data))
        else:
            raise refuse(op, f"the scalar unit has no {kind}; use an integer, f16, bf16, f32 or f64")

    def arith(self, op: Operation) -> None:
        statements = arith_source(op, [*map(self.name, op.operands)], [*map(self.name, op.results)], self.name_of)
        if statements is None:
            cause = "has no id yet" if isinstance(op, pipe.EventOp) else "cannot run on the scalar unit"
            raise refuse(op, f"{op.name} {cause}; lower the kernel with lower-kernel, or remove the op")
        self.emit(*statements)

    def entry(self, table: str, length: int, position: Any) -> str:
        at = self.source(position)
        if (digits := at.strip("()")).isdecimal() and int(digits) < length:
            return f"{table}[{digits}]"
        return f"{table}[{at} if 0 <= {at} < {length} else checked({at}, {length})]"

    def cell(self, op: scalars.GetCellOp | scalars.SetCellOp) -> str:
        return self.entry(self.name(op.cells), scalars.cells_spec(op.cells).length, op.position)

    def zero(self, kind: Any) -> str:
        if isinstance(kind, scalars.CellsType):
            return f"[{self.zero(kind.data.element)}] * {int(kind.data.length)}"
        return "0.0" if kind in ROUNDINGS else "0" if width_of(kind) or isinstance(kind, PointerType) else "None"

    def expression(self, op: Operation) -> str | None:
        """The one result of an op that is not `arith`. A tile or a tensor is the key of its view in `Operands`."""
        match op:
            case interp.TileOp():
                parts = map(self.source, (op.address, *op.valid, *(op.extent or ())))
                return tuple_source([self.site(op.result.type, op.label), *parts])
            case interp.TensorOp():
                parts = map(self.source, (op.address, op.shape, op.strides, *(op.steps or ())))
                return tuple_source([self.site(op.result.type, op.label), *parts])
            case interp.AddressOp():
                return self.name(op.argument) + ("[1]" if isinstance(op.argument.type, TensorType) else "")
            case DimOp() if op.tensor.owner is self.program.body.block:
                return f"{self.name(op.tensor)}[2][{int(op.axis)}]"
            case scalars.ChooseOp():
                return self.entry(self.source(op.values), len(op.values), op.position)
            case scalars.LookupOp():
                return self.entry(self.source(op.table), len(op.table), op.position)
            case scalars.GetCellOp():
                return self.cell(op)
            case scalars.MakeCellsOp() | scalars.UndefinedOp():
                return self.zero(op.result.type)
        return _CORE_IDS.get(type(op))

    # The pipes

    def issued(self, given: Any, later: bool) -> str:
        """An instruction's argument. `later` says that the scalar unit may move on before the instruction runs."""
        if isinstance(given, Sequence):
            return tuple_source(self.issued(item, later) for item in given)
        if isinstance(given, SSAValue) and isinstance(given.type, scalars.CellsType) and later:
            return f"{self.name(given)}.copy()"
        return self.source(given)

    def binding(self, op: interp.IssueOp, semantics: Semantics, capture: Capture, arguments: str) -> str:
        (deciding, varies), guards = binding_key(op), guards_of(op)
        pace = pace_of(op.instruction, self.program.target)
        prepared = self.name_of(Prepared(op.instruction, semantics, capture, *pace, varies))
        key, guard = tuple_source([str(len(self.objects)), *map(self.name, deciding)]), "None"
        if guards:
            named = f"{', '.join(map(self.name_of, guards))}, {self.source(guards[0].mutex_ids)}"
            guard = f"{self.local('unit.mutexes.guard')}({named})"
        return f"{self.local('unit.bindings')}.get(key := {key}) or unit.bind(key, {prepared}, {arguments}, {guard})"

    def issue(self, op: interp.IssueOp) -> None:
        instruction, target, later = op.instruction, self.program.target, op.pipe is not Pipe.S
        semantics = semantics_of(type(instruction))
        if semantics is None:
            raise refuse(op, f"the simulator does not implement {instruction.name}; use another op")
        if op.pipe not in target.pipes(self.core.core):
            raise refuse(op, f"a {self.core.core} core has no {op.pipe} pipe; move {instruction.name} to the other")
        given = [getattr(instruction, param.name) for param in instruction.PARAMS if not isinstance(param, OptionParam)]
        arguments, capture = self.issued(given, later), capture_for(given)
        call = f"{self.lane(op.pipe)}, {self.binding(op, semantics, capture, arguments)}, {arguments}"
        if planned := [it for it in instruction.operands if isinstance(it.owner, interp.TileOp) and it.owner.extent]:
            user = f"{self.lane(op.pipe)}, {self.name_of(instruction)}"
            self.emit(f"{self.local('unit.lifetimes.use')}({user}, {self.source(planned)})")
        if instruction.READS_STATE_OF is not None:
            self.emit(f"unit.catch_up({self.name_of(instruction.READS_STATE_OF)}, {self.name_of(instruction)})")
        if isinstance(instruction, ranks.RendezvousOp):
            rank, named = f"{self.name_of(Rank.of)}(unit.core)", self.name_of(instruction)
            self.emit(f"{rank}.approach({named}, {self.name_of(capture)}(unit.core.operands, {arguments}))", "yield")
            self.emit(f"unit.issue({call})", "yield")
            if isinstance(instruction, ranks.CollectiveOp):
                self.emit(f"{rank}.leave({named})", "yield")
        elif (flag := instruction.unit_flag()) is not None:
            self.emit(f"if unit.issue_phased({call}, {self.name(flag.tile)}, {bool(flag.final)}): yield")
        elif later:
            self.emit(f"if {self.local('unit.issue')}({call}): yield")
        else:
            self.emit(f"{self.local('unit.issue')}({call})", "yield")
        for place, result in enumerate(op.results):
            value = "unit.core.result" + (f"[{place}]" if len(op.results) > 1 else "")
            if width_of(result.type) or result.type in ROUNDINGS:
                value = f"{self.name_of(conversion_to(result.type))}({value})"
            self.emit(f"{self.name(result)} = {value}")

    def sync(self, op: pipe.SyncOp) -> None:
        method = _SYNC_METHODS.get(type(op))
        runs_on: Pipe
        match op:
            case pipe.FlagOp():
                runs_on = op.set_pipe if isinstance(op, pipe.SyncSrcOp) else op.wait_pipe
                pair = self.local(f"unit.flags.between({op.set_pipe.value!r}, {op.wait_pipe.value!r})")
                arguments = [pair, self.source(op.event_id)]
            case pipe.MutexOp():
                runs_on, arguments = op.pipe, [self.lane(op.pipe), self.source(op.mutex_ids)]
            case pipe.SignalOp():
                waits = isinstance(op, pipe.WaitCrossCoreOp)
                runs_on = self.program.target.stalled_by_wait(op.pipe) if waits else op.pipe
                arguments = [self.lane(runs_on), self.source(op.event_id)]
            case pipe.SyncAllOp():
                runs_on, arguments = Pipe.ALL, [self.source(op.used_cores)]
            case pipe.BarrierOp():
                runs_on, arguments, method = op.pipe, [], "barrier"
        if method is None:
            raise refuse(op, f"the simulator does not implement {op.name}; use another op")
        self.emit(f"{self.local(f'unit.{method}')}({', '.join([self.name_of(op), *arguments])})")
        if runs_on in (Pipe.S, Pipe.ALL):
            self.emit("yield")


def compile_core(program: interp.ProgramOp, core: CoreOp) -> CoreProgram:
    return _Writer(program, core).compile()
