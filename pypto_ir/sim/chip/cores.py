"""A core's memories and lanes, and the `Machine` that its instructions see."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypto_ir.sim.chip.backlog import MOVES_PER_CORE, Backlog
from pypto_ir.sim.chip.data_cache import DataCache
from pypto_ir.sim.chip.global_memory import GlobalMemory
from pypto_ir.sim.chip.lanes import Lane, Observer
from pypto_ir.sim.chip.operands import Operands
from pypto_ir.sim.chip.pool import fresh_memories
from pypto_ir.sim.chip.registers import Registers
from pypto_ir.sim.chip.timing import Bus
from pypto_ir.sim.memory import Buffer, Region, Touch
from pypto_ir.sim.report import FindingLog
from pypto_ir.sim.semantics import Fault, Move, Offer, Slide
from pypto_ir.target import Core, KernelKind, Pipe, Space, Target

if TYPE_CHECKING:
    from pypto_ir.sim.checks import Agent, Checker
    from pypto_ir.sim.sync.rank import Rank
    from pypto_ir.sim.views import Area

_GM = Space.DDR  # an enum's attribute is slow to look up


class Place(NamedTuple):
    title: str
    core: Core
    block: int
    subblock: int


def places(kind: KernelKind, block_num: int, target: Target) -> list[Place]:
    """The cores of a launch: block by block, the cube core first."""
    halves = target.vector_cores_per_block if kind is KernelKind.hybrid else 1
    found = []
    for block in range(block_num):
        if Core.cube in kind.cores:
            found.append(Place(f"Cube {block}", Core.cube, block, 0))
        if Core.vector in kind.cores:
            found += [Place(f"Vec {block * halves + half}", Core.vector, block, half) for half in range(halves)]
    return found


@dataclass
class Chip:
    """What the cores of one launch share."""

    target: Target
    memory: GlobalMemory
    log: FindingLog
    fill: str
    observer: Observer | None
    ready: deque[Lane] = field(default_factory=deque)
    """The lanes that may be able to go on."""
    cores: list[CoreState] = field(default_factory=list)
    blocks: dict[int, list[CoreState]] = field(default_factory=dict)
    backlog: Backlog = field(default_factory=Backlog)
    bus: Bus = field(init=False)
    _unused: dict[tuple[Space, int], list[NDArray[np.uint8]]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.bus = Bus(self.target.costs)

    def add_core(self, place: Place, checker: Checker) -> None:
        core = CoreState(self, place, position := len(self.cores))
        if self.log.checks != "off":  # or else nothing shows which moves may wait
            self.backlog.limit = position * MOVES_PER_CORE
        # A flag may name a pipe that the core has no queue for.
        flagged = sorted(pipe for pair in self.target.flag_pairs[place.core] for pipe in pair)
        for number, pipe in enumerate(dict.fromkeys((*self.target.pipes(place.core), *flagged))):
            agent = checker.agent(position, pipe)
            core.lanes[pipe] = Lane(core, pipe, position * len(Pipe) + number, agent, self.ready)
        self.seat(core, place)

    def fresh_memory(self, space: Space, capacity: int) -> NDArray[np.uint8]:
        if not (unused := self._unused.get((space, capacity))):
            owner = self.target.memories[space].owner
            count = sum(core.core is owner for core in self.cores) or len(self.blocks)
            unused = self._unused[space, capacity] = fresh_memories(count, capacity, self.fill)
        return unused.pop()

    def seat(self, core: CoreState, place: Place) -> None:
        """Make a core ready to run a program on this chip. Only its lanes and its printed text outlast the last."""
        core.chip, core.block, core.subblock, core.finished = self, place.block, place.subblock, False
        core.operands, core.registers = Operands(core, self.memory), Registers()
        core.data_cache, core.rank = DataCache(core), None
        core.buffers.clear()
        for lane in core.lanes.values():
            lane.executed = 0
        self.cores.append(core)
        self.blocks.setdefault(place.block, []).append(core)


class CoreState:
    def __init__(self, chip: Chip, place: Place, number: int) -> None:
        self.chip, self.target, self.observer, self.number = chip, chip.target, chip.observer, number
        self.title, self.core, self.block, self.subblock = place
        self.lanes: dict[Pipe, Lane] = {}
        self.printed: list[str] = []
        self.finished = False
        """Whether the scalar unit has come to the end of its program."""
        self.buffers: dict[tuple[Space, int], Buffer] = {}

        # These last for one program.
        self.operands: Operands
        self.registers: Registers
        self.data_cache: DataCache
        self.rank: Rank | None

        # The instruction that is executing, and what it has announced.
        self.op: Any = None
        self.order = 0
        self.agent: Agent
        self.result: Any = None
        self.cycles: float | None = None
        self.bytes_written = self.largest_read = 0
        self.gm_accesses: list[tuple[Buffer, Region, bool]] = []
        self.recurs = False
        self.touches: list[Touch] = []
        """Kept only while it `recurs`."""
        self.offer: Offer | None = None

    @property
    def ended(self) -> bool:
        return self.finished and not any(lane.queue or lane.active for lane in self.lanes.values())

    def buffer(self, space: Space, subblock: int = 0) -> Buffer:
        buffer = self.buffers.get((space, subblock))
        if buffer is None:
            buffer = self.buffers[space, subblock] = self._find_buffer(space, subblock)
        return buffer

    def _find_buffer(self, space: Space, subblock: int) -> Buffer:
        memory = self.target.memories[space]
        owners = [core for core in self.chip.blocks[self.block] if memory.owner in (None, core.core)]
        place = subblock if memory.owner is Core.vector else 0
        if memory.owner is not self.core and place >= len(owners):
            raise Fault("invalid", f"{memory.title} needs a {memory.owner} core; add a {memory.owner} section")
        owner = self if memory.owner is self.core else owners[place]
        if owner is not self or subblock:
            return owner.buffer(space)
        capacity = memory.capacity
        if memory.owner is None and len(owners) == 1:  # a core that runs alone gets only its own share
            capacity //= 1 + self.target.vector_cores_per_block
        data = self.chip.fresh_memory(space, capacity)
        return Buffer(space, f"{memory.title} of {self.title if memory.owner else f'block {self.block}'}", data)

    def reading(self, buffer: Buffer, region: Region, label: str) -> None:
        if buffer.space is _GM:
            self.gm_accesses.append((buffer, region, False))
        elif (nbytes := region.nbytes if region.steps else region.run) > self.largest_read:
            self.largest_read = nbytes
        if self.recurs:
            self.touches.append((buffer, region, label, False))
        self.agent.reading(buffer, region, label)

    def writing(self, buffer: Buffer, region: Region, label: str, atomic: bool = False) -> None:
        if buffer.space is _GM:
            if buffer in self.chip.memory.guarded:
                self.chip.memory.check_writable(buffer, region)
            self.gm_accesses.append((buffer, region, True))
        else:
            self.bytes_written += region.nbytes if region.steps else region.run
        if self.recurs:
            self.touches.append((buffer, region, label, True))
        self.agent.writing(buffer, region, label, atomic)

    def repeat(self, make: Callable[..., Move], *areas: Area, slide: Slide | None = None) -> None:
        self.offer = Offer(make, areas, slide)

    def clean_cache(self, buffer: Buffer | None, region: Region | None) -> None:
        self.agent.clean_cache(buffer, region)

    def report(self, kind: str, message: str, *where: Any) -> None:
        self.chip.log.at_ops(kind, message, *(where or (self.op,)))

    def warn(self, kind: str, message: str, *where: Any) -> None:
        self.chip.log.at_ops(kind, message, *(where or (self.op,)), severity="warning")

    def spend(self, cycles: float) -> None:
        self.cycles = cycles

    def print(self, text: str) -> None:
        self.printed.append(text)


def list_cores(cores: Sequence[CoreState]) -> str:
    """For a message: "Vec 0, Vec 1 and 6 more"."""
    titles = [core.title for core in cores]
    if len(titles) > 3:
        titles[2:] = [f"{len(titles) - 2} more"]
    return " and ".join(filter(None, (", ".join(titles[:-1]), *titles[-1:])))
