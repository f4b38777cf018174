"""The control-flow tree of a body, which keeps what matters for ordering: instructions, sync, loops and branches."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import Block, Operation

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.pipe import SignalOp, SyncOp
from pypto_ir.dialects.structure import Branch, Exit, Jump, Loop, as_branch, as_exit, as_loop
from pypto_ir.dialects.system.control import ScopeOp, SectionOp
from pypto_ir.target import Pipe


@dataclass(eq=False, slots=True)
class Step:
    """An instruction, a sync op, an exit, or an op with bodies. A body's last step is always its exit."""

    op: Operation | None
    """The step's op, or None for the end of a body that has no terminator."""
    body: Body
    index: int
    number: int
    """The position of the step in the text. The steps inside it have the numbers up to `last`."""
    scalars: list[Operation]
    """The ops between the previous step and this one."""
    last: int = 0
    pipe: Pipe | None = None
    """The pipe that an instruction or a signal runs on."""
    bodies: list[Body] = field(default_factory=list)
    loop: Loop | None = None
    branch: Branch | None = None
    exit: Exit | None = None
    destination: Step | None = None
    """The step that an exit goes to the end of, or repeats; None when it ends the program."""
    escapes: list[Step] = field(default_factory=list)
    """The exits inside this step that jump past its end."""

    @property
    def following(self) -> Step:
        return self.body.steps[self.index + 1]

    def holds(self, other: Step) -> bool:
        return self.number <= other.number <= self.last


@dataclass(eq=False, slots=True)
class Body:
    block: Block | None
    """The body's block, or None for the missing `else` of an `scf.if`."""
    owner: Step | None
    depth: int
    loops: tuple[Step, ...]
    """The loops around this body, outermost first."""
    steps: list[Step] = field(default_factory=list)


class ControlTree:
    """The steps of a block, nested as in the text. The sections of an unsplit kernel count as plain scopes."""

    def __init__(self, block: Block) -> None:
        self.steps: list[Step] = []
        self.bodies: list[Body] = []
        self.step_at: dict[Operation, Step] = {}
        """The step of each op. A scalar op belongs to the step that follows it."""
        self.top = self._add_body(block, None)

    def _add_body(self, block: Block | None, owner: Step | None) -> Body:
        loops = () if owner is None else (*owner.body.loops, owner) if owner.loop else owner.body.loops
        body = Body(block, owner, 0 if owner is None else owner.body.depth + 1, loops)
        self.bodies.append(body)
        scalars: list[Operation] = []
        for op in block.ops if block else ():
            if isinstance(op, Instruction | SyncOp):
                pipe = op.pipe() if isinstance(op, Instruction) else op.pipe if isinstance(op, SignalOp) else None
                self._add_step(op, body, scalars).pipe = pipe
            elif op.regions:
                self._add_compound(self._add_step(op, body, scalars), op)
            elif (leaving := as_exit(op)) is not None:
                self._add_exit(self._add_step(op, body, scalars), leaving)
                return body
            else:
                scalars.append(op)
                continue
            scalars = []
        end = Exit(Jump.RETURN, None, ()) if owner is None else Exit(Jump.FALL, owner.op, ())
        self._add_exit(self._add_step(None, body, scalars), end)
        return body

    def _add_step(self, op: Operation | None, body: Body, scalars: list[Operation]) -> Step:
        step = Step(op, body, len(body.steps), len(self.steps), scalars, len(self.steps))
        body.steps.append(step)
        self.steps.append(step)
        for each in scalars if op is None else (*scalars, op):
            self.step_at[each] = step
        return step

    def _add_compound(self, step: Step, op: Operation) -> None:
        step.loop, step.branch = as_loop(op), as_branch(op)
        if not (step.loop or step.branch or isinstance(op, ScopeOp | SectionOp)):
            raise refuse(op, f"the control flow of {op.name} is unknown; run legalize-kernel, or use system.for and if")
        step.bodies = [self._add_body(region.first_block, step) for region in op.regions]
        step.last = len(self.steps) - 1

    def _add_exit(self, step: Step, leaving: Exit) -> None:
        step.exit = leaving
        step.destination = None if leaving.destination is None else self.step_at[leaving.destination]
        around = step.body.owner
        while around is not None and around is not step.destination:
            around.escapes.append(step)
            around = around.body.owner
