"""Data that is due to move, but that nothing has looked at yet.

The cores take turns in modelled time, which would push each one's tiles out of the host's caches before its next turn.
So their data waits, and then moves block by block.
"""

from __future__ import annotations

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.state import Core, Engine
from pypto_ir.sim.engine.steps import Worklist
from pypto_ir.sim.llvm.subset import address_of

_LONGEST_WORKLIST = 4 * 256
"""In words. Longer lists would take memory and gain no speed."""
_BRIEF_WORK = 1 << 24
"""Less than this is not worth other threads, and does not keep Ctrl-C waiting."""


def defer(core: Core, work: int, first: int, second: int, third: int, fourth: int) -> None:
    """Add an item to the worklist of the core's block."""
    engine, worklist = core.engine, core.worklist
    if not worklist.is_busy:
        worklist.is_busy = True
        engine.busy.append(worklist)
    worklist.add(first, second, third, fourth)
    engine.work += work
    if len(worklist.words) >= _LONGEST_WORKLIST or engine.work >= engine.limits.most_work:
        settle(engine)


def run_worklist(engine: Engine, worklist: Worklist) -> None:
    while not worklist.run(engine.worker):
        engine.host.take_exit(address_of(worklist))


@export
def settle(engine: Engine) -> None:
    """Move all data that is due. Call this before anything else looks at memory or changes it."""
    engine.detector.epoch += 1
    if engine.work > _BRIEF_WORK:
        engine.host.move_data()
    engine.work, has_noticed = 0, False
    while len(engine.busy):
        worklist = engine.busy.pop()
        run_worklist(engine, worklist)
        has_noticed = has_noticed or worklist.has_noticed
        worklist.is_busy = worklist.has_noticed = False
    if has_noticed:
        engine.host.report_notices()
