"""What a scalar unit remembers of the memory that it has read. Reads return memory's bytes all the same."""

from __future__ import annotations

from xdsl.ir import Operation

from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.sim.semantics import Machine
from pypto_ir.target import Space

# No source gives the cache's size, so this is more than any scalar cache holds.
_LINES = 4096


class DataCache:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._line_bytes = machine, machine.target.cache_line_bytes
        self._lines: dict[tuple[Buffer, int], tuple[bytearray, Operation]] = {}
        """Each line of GM as it was fetched, and the op that fetched it; oldest first."""
        self._last_reads: dict[int, tuple[Buffer, int, bytes]] = {}
        self.news = 0
        """Counts writes, and reads that found something else than their op's last."""
        self.rereads = 0

    def read(self, op: Operation, buffer: Buffer, region: Region, label: str) -> None:
        start, size = region.start, region.run
        found = buffer.data[start : start + size].tobytes()
        if self._last_reads.get(id(op)) == (buffer, start, found):
            self.rereads += 1
        else:
            self._last_reads[id(op)] = buffer, start, found
            self.news += 1
        if buffer.space is not Space.DDR:
            return
        place = start % self._line_bytes
        if (line := self._lines.get((buffer, start - place))) is None:
            if len(self._lines) == _LINES:
                del self._lines[next(iter(self._lines))]
            self._lines[buffer, start - place] = bytearray(buffer.data[start - place :][: self._line_bytes].data), op
        elif not found.startswith(line[0][place : place + size]):
            message = (
                f"this read of `{label}` can return a stale value, as bytes [{start}, {start + size}) of GM have "
                "changed since this core cached their line; add dcci before it"
            )
            self._machine.report("scalar-order", message, *dict.fromkeys((op, line[1])))

    def wrote(self, buffer: Buffer, region: Region) -> None:
        self.news += 1
        place = region.start % self._line_bytes
        if line := self._lines.get((buffer, region.start - place)):
            line[0][place : place + region.run] = buffer.data[region.start : region.stop].tobytes()

    def forget(self, buffer: Buffer | None = None, byte: int = 0) -> None:
        """The line that holds this byte, or all."""
        if buffer is None:
            self._lines.clear()
        else:
            self._lines.pop((buffer, byte - byte % self._line_bytes), None)
