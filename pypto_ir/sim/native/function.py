"""A compiled vector function, and one call of it."""

from __future__ import annotations

import struct
import threading
from collections.abc import Sequence
from ctypes import addressof, c_char, string_at
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import IndexType, IntegerType

from pypto_ir.dialects.vf.function import FuncOp
from pypto_ir.dialects.vf.registers import UBPointerType
from pypto_ir.sim.native.emitter import Check, Emitter, Frame
from pypto_ir.sim.native.jit import Processor, compile_module, host
from pypto_ir.sim.native.memory import SLACK_BYTES, WRITE, bitmap_bytes
from pypto_ir.sim.native.runs import touches
from pypto_ir.sim.native.timing import fixed_cycles
from pypto_ir.sim.semantics import Fault, Machine
from pypto_ir.target import Space
from pypto_ir.target.costs import Costs

_RESULTS = struct.Struct(f"{Frame.ARGUMENTS:d}q")
_WORD_MASK = 2**64 - 1


def _address(array: NDArray[Any]) -> int:
    return addressof(c_char.from_buffer(array))  # type: ignore[arg-type]


class _Scratch(threading.local):
    """The bitmaps, which are all zero between calls, and room for the listing of their runs."""

    nbytes = 0

    def addresses(self, nbytes: int) -> tuple[int, int]:
        if nbytes > self.nbytes:
            # A listing has at most one number for each bit. The pages that it does not reach are never mapped.
            self._arrays = np.zeros(nbytes, np.uint8), np.empty(8 * nbytes, np.int32)
            self._addresses, self.nbytes = (_address(self._arrays[0]), _address(self._arrays[1])), nbytes
        return self._addresses


_scratch = _Scratch()


def _address_with_slack(data: NDArray[np.uint8]) -> int | None:
    whole = data.base
    if not isinstance(whole, np.ndarray):
        return None
    address = _address(data)
    return address if address + len(data) + SLACK_BYTES <= _address(whole) + whole.nbytes else None


class NativeFunction:
    def __init__(self, function: FuncOp, capacity: int, costs: Costs, processor: Processor | None = None) -> None:
        """`capacity` is that of UB."""
        processor = processor or host()
        emitter = Emitter(function, capacity, costs, processor.has_half)
        self._code = compile_module(emitter.text(), processor)
        self._checks, self._capacity = emitter.checks, capacity
        self._bitmaps_bytes = emitter.ub.maps * bitmap_bytes(capacity)
        self._fixed_cycles = fixed_cycles(function, costs)
        kinds = function.body.block.arg_types
        self._pointers = [place for place, kind in enumerate(kinds) if isinstance(kind, UBPointerType)]
        self._integers = [place for place, kind in enumerate(kinds) if isinstance(kind, IndexType | IntegerType)]
        codes = ["Q" if place in self._pointers or place in self._integers else "d" for place in range(len(kinds))]
        self._frame = struct.Struct(f"{_RESULTS.size}x{''.join(codes)}")

    def __call__(self, machine: Machine, arguments: Sequence[Any]) -> None:
        """Run on the core's UB. Each tile among `arguments` has an `address` and a `label`."""
        words = list(arguments)
        for place in self._pointers:
            words[place] = words[place].address & _WORD_MASK
        for place in self._integers:
            words[place] = int(words[place]) & _WORD_MASK
        frame = bytearray(self._frame.pack(*words))
        buffer = machine.buffer(Space.Vec)
        runs = self._run(addressof(c_char.from_buffer(frame)), buffer.data)
        failed, number, pointer, busy_cycles, runs_bytes = _RESULTS.unpack_from(frame)
        if failed:
            label = arguments[self._pointers[pointer]].label if self._pointers else ""
            raise self._fault(self._checks[failed - 1], number, label)
        for writes, pointer, region in touches(string_at(runs, runs_bytes), self._capacity):
            (machine.writing if writes else machine.reading)(buffer, region, arguments[self._pointers[pointer]].label)
        machine.spend(self._fixed_cycles + busy_cycles)

    def _run(self, frame: int, data: NDArray[np.uint8]) -> int:
        """Returns the address of the listing."""
        assert len(data) == self._capacity
        bitmaps, runs = _scratch.addresses(self._bitmaps_bytes)
        if (address := _address_with_slack(data)) is not None:
            self._code.run(frame, address, bitmaps, runs)
        else:
            padded = np.concatenate([data, np.zeros(SLACK_BYTES, np.uint8)])
            self._code.run(frame, _address(padded), bitmaps, runs)
            data[:] = padded[: len(data)]
        return runs

    def _fault(self, check: Check, number: int, label: str) -> Fault:
        if isinstance(check.cause, str):
            return Fault(check.kind, check.cause.format(number), check.op)
        size, alignment, direction = check.cause
        through = f" through `{label}`" if label else ""
        access = (
            f"{check.op.name} {'writes' if direction == WRITE else 'reads'} {size} bytes at address {number}{through}"
        )
        if number % alignment and 0 <= number < self._capacity:
            cause = f"which is not a multiple of {alignment}; align the offset"
        else:
            cause = f"but UB holds bytes 0 to {self._capacity - 1}; check the offset and the mask"
        return Fault(check.kind, f"{access}, {cause}", check.op)
