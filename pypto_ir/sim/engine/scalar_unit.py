"""Runs a core's program, which `sim.scalar` has assembled, and puts entries on the core's queues.

The code is a list of words: an opcode, then its fields. In the table below, `d` is the register that gets the result,
`a`, `b` and `c` are registers, and `to` is a place in the code.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine.barriers import catch_up, drain, resume_pipes
from pypto_ir.sim.engine.bindings import find_binding
from pypto_ir.sim.engine.flags import find_flag, set_flag, wait_flag
from pypto_ir.sim.engine.host import OUTSIDE_LIST
from pypto_ir.sim.engine.lifetimes import begin_life, use_tiles
from pypto_ir.sim.engine.mutexes import lock, unlock, unlock_at_once
from pypto_ir.sim.engine.phases import put_turn
from pypto_ir.sim.engine.plans import IssueSite, MutexUse
from pypto_ir.sim.engine.scalar_shadows import escape, origin_of_operands
from pypto_ir.sim.engine.signals import signal, sync_all
from pypto_ir.sim.engine.state import AWAIT_TURN, BARRIER, PASS_TURN, PAUSE, RUN, Core, Queue
from pypto_ir.sim.engine.undefined import ADDRESS, BRANCH
from pypto_ir.sim.llvm.subset import WORD, Array, address_of, call, fill_bytes

APPLY = 0  # routine d a b c
MOVE = 1  # d a
JUMP = 2  # to
JUMP_UNLESS = 3  # to a op
COUNT = 4  # to d upcoming stop step op: start a trip of a `for`, or go to its end
TRIP = 5  # op
CHOOSE = 6  # d a count registers...
GET_CELL = 7  # d cells a
SET_CELL = 8  # b cells a
CLEAR = 9  # d count
REQUIRE = 10  # op a cause: fault if `a` is 0
REQUIRE_BELOW = 11  # op a limit
ISSUE = 12  # site
SET_FLAG = 13  # op pair set_pipe wait_pipe a
WAIT_FLAG = 14  # likewise
LOCK = 15  # use
UNLOCK = 16  # use
SIGNAL = 17  # op pipe family is_unicast sets a
SYNC_ALL = 18  # op family a claimed_ids
PIPE_BARRIER = 19  # op pipe
FULL_BARRIER = 20  # op
BEGIN_LIFE = 21  # allocation address
APPROACH = 22  # site
LEAVE = 23  # op
EVALUATE = 24  # op d a b c
STALL = 25
END = 26

BLOCK, BLOCK_NUM, SUBBLOCK = range(3)
"""The registers that hold a core's ids."""

_LONGEST_QUEUE = 4096


def run_program(core: Core) -> None:
    """Go on until the scalar unit has to wait, or the program ends."""
    registers, at = core.registers, core.counter
    while True:
        code = cast(Array[int], address_of(core.code) + WORD * at)
        opcode = code[0]
        if core.has_undefined:
            _follow(core, code)
        if opcode == APPLY:
            base = address_of(registers)
            call(code[1], base + WORD * code[2], base + WORD * code[3], base + WORD * code[4], base + WORD * code[5])
            at += 6
        elif opcode == MOVE:
            registers[code[1]], at = registers[code[2]], at + 3
        elif opcode == JUMP:
            at = code[1]
        elif opcode == JUMP_UNLESS:
            at = at + 4 if registers[code[2]] else code[1]
        elif opcode == COUNT:
            counter, stop, step = registers[code[3]], registers[code[4]], registers[code[5]]
            at = at + 7 if (counter < stop if step > 0 else counter > stop) else code[1]
            registers[code[2]] = counter
            registers[code[3]] = counter + step if (counter + step > counter) == (step > 0) else stop
        elif opcode == TRIP:
            core.fuel, at = core.fuel - 1, at + 2
            if not core.fuel:
                _pause(core, code[1])
                break
        elif opcode == CHOOSE:
            registers[code[1]], at = registers[code[4 + registers[code[2]]]], at + 4 + code[3]
        elif opcode == GET_CELL:
            registers[code[1]], at = registers[registers[code[2]] + registers[code[3]]], at + 4
        elif opcode == SET_CELL:
            registers[registers[code[2]] + registers[code[3]]], at = registers[code[1]], at + 4
        elif opcode == CLEAR:
            fill_bytes(address_of(registers) + WORD * code[1], 0, WORD * code[2])
            at += 3
        elif opcode == REQUIRE:
            if not registers[code[2]]:
                core.fault(code[1], code[3], 0, 0)
            at += 4
        elif opcode == REQUIRE_BELOW:
            if registers[code[2]] < 0 or registers[code[2]] >= code[3]:
                core.fault(code[1], OUTSIDE_LIST, registers[code[2]], code[3])
            at += 4
        elif opcode == ISSUE:
            at += 2
            if _issue(core, cast(IssueSite, code[1])):
                break
        elif opcode == EVALUATE:
            result = core.engine.host.evaluate(code[1], registers[code[3]], registers[code[4]], registers[code[5]])
            registers[code[2]], at = result, at + 6
        elif opcode == STALL:
            at += 1
            break
        elif opcode == END:
            if core.job.is_task:
                core.engine.host.end_task(core.number)
            core.is_running = False
            break
        else:
            at += _synchronise(core, code)
    core.counter = at


def _follow(core: Core, code: Array[int]) -> None:
    """Pass on the origins of undefined values, for the code that is about to run."""
    opcode, registers, origins = code[0], core.registers, core.origins
    if opcode == APPLY or opcode == EVALUATE:
        origins[code[2]] = max(origins[code[3]], max(origins[code[4]], origins[code[5]]))
    elif opcode == MOVE:
        origins[code[1]] = origins[code[2]]
    elif opcode == JUMP_UNLESS:
        escape(core, code[3], BRANCH, origins[code[2]])
    elif opcode == COUNT:
        escape(core, code[6], BRANCH, max(origins[code[3]], max(origins[code[4]], origins[code[5]])))
    elif opcode == CHOOSE:
        origins[code[1]] = max(origins[code[2]], origins[code[4 + registers[code[2]]]])
    elif opcode == GET_CELL:
        origins[code[1]] = origins[registers[code[2]] + registers[code[3]]]
    elif opcode == SET_CELL:
        origins[registers[code[2]] + registers[code[3]]] = origins[code[1]]
    elif opcode == CLEAR:
        fill_bytes(address_of(origins) + WORD * code[1], 0, WORD * code[2])
    elif opcode == REQUIRE_BELOW:
        escape(core, code[1], ADDRESS, origins[code[2]])


def _synchronise(core: Core, code: Array[int]) -> int:
    """Issue a sync op, and return the length of its code."""
    opcode, registers = code[0], core.registers
    if opcode == SET_FLAG:
        set_flag(find_flag(core, code[1], code[2], code[3], code[4], registers[code[5]]), code[1])
        return 6
    if opcode == WAIT_FLAG:
        wait_flag(find_flag(core, code[1], code[2], code[3], code[4], registers[code[5]]), code[1])
        return 6
    if opcode == SIGNAL:
        signal(cast(Queue, core.queues[code[2]]), code[1], code[3], code[4] != 0, code[5] != 0, registers[code[6]])
        return 7
    if opcode == SYNC_ALL:
        sync_all(core, code[1], code[2], registers[code[3]], code[4])
        return 5
    if opcode == PIPE_BARRIER:
        if (queue := core.queues[code[2]]) is not None:
            queue.put(BARRIER, code[1])
        return 3
    if opcode == BEGIN_LIFE:
        begin_life(core, registers[code[1]], registers[code[2]])
        return 3
    if opcode == LOCK:
        lock(core, cast(MutexUse, code[1]), 0)
    elif opcode == UNLOCK:
        unlock(core, cast(MutexUse, code[1]))
    elif opcode == FULL_BARRIER:
        drain(core, code[1])
        resume_pipes(core, code[1])
    elif opcode == APPROACH:
        words = _arguments(core, cast(IssueSite, code[1]))
        core.engine.host.approach(core.number, code[1], address_of(words))
        core.engine.heap.give_back(words, cast(IssueSite, code[1]).count)
    else:
        core.engine.host.leave(core.number, code[1])
    return 2


def _arguments(core: Core, site: IssueSite) -> Array[int]:
    words = core.engine.heap.array(int, site.count)
    for index in range(site.count):
        words[index] = core.registers[site.registers[index]]
    return words


def _issue(core: Core, site: IssueSite) -> bool:
    """Queue an instruction, and tell whether S must stall."""
    queue, words = cast(Queue, core.queues[site.pipe]), _arguments(core, site)
    if site.tile_count:
        use_tiles(queue, site)
    if site.state_pipe >= 0 and (other := core.queues[site.state_pipe]) is not None:
        catch_up(other, site.op)
    if site.lock is not None:
        lock(core, site.lock, site.unlock_op)
    binding = find_binding(core, site, words)
    if not binding.issues:
        core.engine.host.check_operands(core.number, address_of(site), address_of(words))
    binding.issues += 1
    if site.phase_bytes:
        put_turn(queue, AWAIT_TURN, site.op, core.registers[site.phase_address], site.phase_bytes)
    core.now += core.engine.limits.issue_cycles
    core.issued += 1
    entry = queue.put(RUN, site.op)
    entry.site, entry.words, entry.binding = site, words, binding
    entry.origin = origin_of_operands(core, site) if core.has_undefined else 0
    entry.first, entry.second = core.issued, core.engine.clearings
    if site.lock is not None:
        unlock_at_once(core, site.lock, site.unlock_op)
    if site.is_final:
        put_turn(queue, PASS_TURN, site.op, core.registers[site.phase_address], site.phase_bytes)
    queue.instructions += 1
    if queue.instructions > queue.depth:
        core.full = queue
    return core.full is not None or queue is core.scalar


def _pause(core: Core, loop: int) -> None:
    """Let the other cores have a turn after many loop trips."""
    core.engine.host.pause(core.number, loop)
    for queue in core.others:
        if queue.length > _LONGEST_QUEUE:
            catch_up(queue, loop)
    core.fuel = core.job.trips_between_pauses
    core.now += core.fuel * core.engine.limits.issue_cycles
    core.scalar.put(PAUSE, loop)
