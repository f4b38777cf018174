"""The hazards between the cores of a block, in the form that the planner of insert-sync takes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, cast

from xdsl.ir import Operation

from pypto_ir.analysis.accesses import Access
from pypto_ir.analysis.hazards import Hazards
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.analysis.windows import Patch
from pypto_ir.diagnostics import remark
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.structure import Loop
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.types import TileType
from pypto_ir.passes.insert_cross_sync.halves import Halves
from pypto_ir.passes.insert_cross_sync.joint import Joint
from pypto_ir.passes.insert_cross_sync.stages import StagedUnfolding
from pypto_ir.target import Core, Pipe, Space


class Agent(NamedTuple):
    """A pipe of the cube core, or that pipe of both vector cores, since every signal involves both."""

    core_name: str
    pipe: Pipe

    @property
    def core(self) -> Core:
        return Core(self.core_name)


@cache
def _as_pipe(core: Core, pipe: Pipe) -> Pipe:
    """The planner only hashes, sorts and compares pipes, so an agent can stand in for one."""
    return cast(Pipe, Agent(core.value, pipe))


def agent_of(pipe: Pipe) -> Agent:
    return cast(Agent, pipe)


class CrossHazards(Hazards):
    """Hazards within a core are left out, and no order within a core is relied on."""

    UNFOLDING = StagedUnfolding
    HAS_BARRIERS = False

    def __init__(self, joint: Joint) -> None:
        self.joint, self._halves = joint, Halves(joint)
        self._unordered: dict[Operation, None] = {}
        super().__init__(joint.program, joint.program)
        for cube, vector in joint.twins:
            if any(isinstance(op, SectionOp) for op in joint.original[cube].walk()):
                self._require_apart(cube, vector)
        for op in self._unordered:
            message = "the two vector cores take different paths through this, so no signal orders them within it"
            remark(message, source_of(op))

    def _gather(self, visits: list[Visit]) -> list[list[Access]]:
        for step in self.unfolding.outline.steps:
            if step.op is not None and step.pipe is not None:
                step.pipe = _as_pipe(self.joint.cores[step.op][0], step.pipe)
                self.of_pipe[step.pipe] = 0
        made = super()._gather([Visit(visit.step, {}) if self._picks_own_slot(visit) else visit for visit in visits])
        return [[_shared(access, visit) for access in each] for visit, each in zip(visits, made, strict=True)]

    def _picks_own_slot(self, visit: Visit) -> bool:
        """Whether the other vector core may meanwhile write another L1 tile than the visit shows."""
        op = visit.step.op
        private = self.joint.private.intersection(op.operands) if isinstance(op, Instruction) else ()
        return any(isinstance(value.type, TileType) and value.type.space is Space.Mat for value in private)

    def _clash(self, earlier: Access, later: Access) -> bool:
        if not (earlier.writes or later.writes) or (earlier.atomic and later.atomic):
            return False
        if earlier.statement is None or later.statement is None:
            return agent_of(earlier.pipe).core is not agent_of(later.pipe).core
        # The text gives no order to the cores that run one statement.
        return self.joint.original[earlier.statement] is not self.joint.original[later.statement] and any(
            agent_of(access.pipe).core is Core.vector for access in (earlier, later)
        )

    def _overlapping_ages(self, earlier: Access, later: Access) -> Iterator[int]:
        ages = super()._overlapping_ages(earlier, later)
        if (statements := _on_vectors(earlier, later)) is None:
            return ages
        pairings = self._halves.pairings(*statements)
        if isinstance(earlier.where, range) and earlier.where == later.where:
            pairings = [way for way in pairings if self._halves.insertions_meet(*statements, way)]
        if not pairings:
            return iter(())
        around, other = (self.joint.between_vectors.outermost(self.joint.original[op]) for op in statements)
        if around is None or around is not other:
            return ages
        if next(ages, None) is not None:
            self._unordered[around] = None
        return iter(())

    def _may_overlap(self, earlier: Access, later: Access, trips_back: Loop | None) -> bool:
        if (statements := _on_vectors(earlier, later)) is None:
            return super()._may_overlap(earlier, later, trips_back)
        assert isinstance(earlier.where, Patch) and isinstance(later.where, Patch)
        pairings = self._halves.pairings(*statements)
        return any(self._halves.patches_meet(earlier.where, later.where, trips_back, way) for way in pairings)

    def _require_apart(self, cube: Operation, vector: Operation) -> None:
        touches, conflicts = [0, 0], [0, 0]
        for side, op in enumerate((cube, vector)):
            for visit in self.unfolding.visits_inside(self.unfolding.outline.step_at[op]):
                touches[side] |= self.touches[visit.number]
                conflicts[side] |= self.conflicts[visit.number]
        if touches[0] & conflicts[1] or touches[1] & conflicts[0]:
            raise refuse(
                cube,
                "the cube core and the vector cores hand data over in here, but may take different paths through it; "
                "base its bounds, conditions and exits on values that they share, such as "
                "get_block_idx() // get_subblock_num(), or write the cross-core signals yourself",
            )


def _on_vectors(earlier: Access, later: Access) -> tuple[Operation, Operation] | None:
    """Their statements, if both are the vector cores'."""
    if earlier.statement is None or later.statement is None:
        return None
    on_cube = any(agent_of(access.pipe).core is Core.cube for access in (earlier, later))
    return None if on_cube else (earlier.statement, later.statement)


def _shared(access: Access, visit: Visit) -> Access:
    """The two UBs count as one memory. A statement is kept if several cores may run it on the same bytes."""
    assert visit.step.pipe is not None
    memory = access.memory[0] if isinstance(access.memory, tuple) else access.memory
    agent = agent_of(visit.step.pipe)
    is_shared = memory is not Space.Vec and (agent.core is Core.vector or agent.pipe is Pipe.S)
    return access._replace(memory=memory, pipe=visit.step.pipe, statement=visit.step.op if is_shared else None)
