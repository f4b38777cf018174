"""Instructions as the engine sees them: where they are issued, and the plans that execute them without Python."""

from __future__ import annotations

from pypto_ir.sim.engine.bus import Lines
from pypto_ir.sim.engine.history import History, Touch
from pypto_ir.sim.engine.packings import Packed
from pypto_ir.sim.engine.steps import Task
from pypto_ir.sim.llvm.subset import Array, Struct

ANY_REGISTERS = -1


class MutexUse(Struct):
    """A lock or an unlock in a program."""

    op: int
    pipe: int
    is_automatic: bool
    count: int
    registers: Array[int]
    """Those that hold the mutexes' ids."""


class PlannedTile(Struct):
    """An operand whose place the compiler chose. All but `base` are registers."""

    base: int
    address: int
    allocation: int
    offset: int
    size: int


class IssueSite(Struct):
    """An `interp.issue`."""

    op: int
    pipe: int
    count: int
    registers: Array[int]
    """Those that hold the words of its arguments."""
    masks: Array[int]
    """For each word, the bits that choose the instruction's plan."""
    is_data: Array[bool]
    """For each word, whether it is a scalar to compute with, and not an address or a size."""
    result: int
    """The register of its first result."""
    lock: MutexUse | None
    """Set if the mutexes around it are issued with it."""
    unlock_op: int
    tile_count: int
    tiles: Array[PlannedTile]
    state_pipe: int
    """The pipe whose state it reads, or -1."""
    phase_bytes: int
    """The size of the Acc tile whose unit flags it waits for, or 0."""
    phase_address: int
    is_final: bool


class Slide(Struct):
    """How one argument word moves a plan's window, for values from `low` to `high` that are `unit` apart."""

    word: int
    planned: int
    """Its value at a shift of 0."""
    low: int
    high: int
    unit: int
    step: int
    """The bytes for each `unit`."""


class PlannedAccess(Struct):
    touch: Touch
    start: int
    slides: bool
    base: int
    """Its on-chip memory. Otherwise the next two are those of its buffer in GM."""
    history: History | None
    lines: Lines


class PackingUse(Struct):
    base: int
    address: int
    packed: Packed | None


class Element(Struct):
    """The one element that a plan on S loads or stores, at its only access."""

    buffer: int
    """For GM, the buffer's address and size."""
    nbytes: int
    word: int
    """The argument word that it stores, or -1 for a load."""
    is_signed: bool
    cast: int
    """The scalar routine between a float and its bits, or 0 for an integer."""


class Plan(Struct):
    """What an instruction does for one choice of arguments, on any core of one launch."""

    next: Plan | None
    # It holds only where these do.
    registers: int
    slide_count: int
    slides: Array[Slide]
    least_shift: int
    most_shift: int
    expected_count: int
    expected: Array[PackingUse]

    bases: int
    """A bit for each memory that it needs."""
    access_count: int
    accesses: Array[PlannedAccess]
    noted_count: int
    noted: Array[PackingUse]
    task: Task
    element: Element | None
    work: int
    """About how many bytes its steps touch."""
    uses_bus: bool
    cycles: float
    """With `uses_bus`, those for each byte."""


class Binding(Struct):
    """A site with one choice of the words that choose its plan."""

    next: Binding | None
    """Another one with the same hash."""
    site: IssueSite
    words: Array[int]
    issues: int
    tries: int
    plans: Plan | None
