"""What the engine asks of Python. It gives cores by number, ops by `id`, and structs by address.

A parameter called `number` is that of a queue.
"""

from __future__ import annotations

from pypto_ir.sim.llvm.subset import PythonObject

ZERO_DIVISOR, ZERO_STEP, OUTSIDE_LIST, NO_PIPE, NO_FLAG, FLAG_ID, MUTEX_ID, SIGNAL_ID, NO_SUBBLOCKS = range(9)
"""Why a scalar unit can fault."""


class Reporter(PythonObject):
    """Words the engine's findings."""

    def fault(self, core: int, op: int, cause: int, value: int, limit: int) -> None:
        """Raise the error for a `value` that the scalar unit cannot go on with."""

    def set_twice(self, flag: int, op: int, earlier_op: int) -> None: ...

    def set_early(self, flag: int, op: int, wait_op: int) -> None: ...

    def unlocked_idly(self, number: int, op: int, mutex: int) -> None: ...

    def may_overflow(self, number: int, op: int, channel: int, wait_op: int) -> None: ...

    def shares_id(self, number: int, op: int, channel: int, set_op: int) -> None: ...

    def read_stale(self, op: int, role: int, start: int, size: int, fetch_op: int) -> None: ...


class Host(PythonObject):
    """Does what only Python can. `words` are an instruction's arguments, which its `site` lays out."""

    def check_operands(self, core: int, site: int, words: int) -> None:
        """Raise an error if an operand is null or has no value."""

    def plan(self, number: int, site: int, words: int, order: int) -> int:
        """Return a plan that fits this execution, or 0."""
        raise NotImplementedError

    def forget_plans(self) -> None: ...

    def execute(self, number: int, site: int, words: int, order: int, origin: int) -> None:
        """Run an instruction through its semantics, and set the queue's `free` and `landed`. All data has moved."""

    def find_memory(self, core: int, base: int, op: int) -> None:
        """Fill in one of a core's `memories` and `bases`."""

    def move_data(self) -> None:
        """Run each worklist of `Engine.busy`."""

    def take_exit(self, worklist: int) -> None:
        """Move the data of the instruction whose guard has failed."""

    def report_notices(self) -> None:
        """Log the findings that came up while data moved."""

    def evaluate(self, op: int, first: int, second: int, third: int) -> int:
        """Return the result of a scalar op that has no routine."""
        raise NotImplementedError

    def tick(self) -> None:
        """Let the interpreter handle signals and switch threads."""

    def pause(self, core: int, loop: int) -> None:
        """Count a stretch of loop trips against the budget."""

    def join_barrier(self, core: int, op: int, used_cores: int) -> int:
        """Return the group of cores that meet at a `sync_all`, or 0 if this core takes no part."""
        raise NotImplementedError

    def approach(self, core: int, site: int, words: int) -> None:
        """Queue what must precede an instruction between ranks."""

    def leave(self, core: int, op: int) -> None:
        """Queue what must follow a collective."""

    def end_task(self, core: int) -> None:
        """Queue what must follow the program of a core on a rank."""

    def attempt(self, number: int, op: int, step: int) -> bool:
        """Try an entry that Python has queued. All data has moved."""
        raise NotImplementedError

    def observe_instruction(self, number: int, site: int, words: int, start: float) -> None: ...

    def observe_wait(
        self, number: int, op: int, start: float, end: float, setter: int, set_op: int, set_time: float
    ) -> None: ...
