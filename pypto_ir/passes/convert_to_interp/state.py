"""Keeps descriptor state that changes at run time in cells, and forwards stored values to later reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.system.scalars import CellsSpec, CellsType, GetCellOp, MakeCellsOp, SetCellOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.passes.convert_to_interp.emitter import Emitter


@dataclass(eq=False)
class Table:
    """A table with one row of integers for each handle. Each column is a cell array."""

    columns: Sequence[str]
    rows: int = 1
    cells: list[SSAValue] = field(default_factory=list)


class State:
    """Reads and writes tables. Cells that end up never read are dead code, along with their writes."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._known: dict[Table, Mapping[Index, tuple[Index, ...]]] = {}

    def _cells(self, table: Table) -> list[SSAValue]:
        for name in table.columns[len(table.cells) :]:
            cells = self._emitter.hoist(MakeCellsOp(result_types=[CellsType(CellsSpec(table.rows, INDEX))])).result
            cells.name_hint = name
            table.cells.append(cells)
        return table.cells

    def read(self, table: Table, handle: Index) -> tuple[Index, ...]:
        rows = self._known.get(table, {})
        if handle not in rows:
            row = tuple(self._emitter.emit(GetCellOp(cells, handle)).result for cells in self._cells(table))
            rows = self._known[table] = {**rows, handle: row}
        return rows[handle]

    def write(self, table: Table, handle: Index, row: Sequence[Index]) -> None:
        rows = self._known.get(table, {})
        old = rows.get(handle)
        for place, (cells, value) in enumerate(zip(self._cells(table), row, strict=True)):
            if old is None or old[place] != value:
                self._emitter.emit(SetCellOp(cells, handle, self._emitter.value(value)))
        # A handle that is only known at run time may be any other.
        others: dict[Index, tuple[Index, ...]] = {
            key: rows[key] for key in rows if type(key) is int and type(handle) is int
        }
        others[handle] = tuple(row)
        self._known[table] = others

    def forget(self, tables: Collection[Table]) -> None:
        for table in tables:
            self._known.pop(table, None)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Open a scope, after which the values learnt inside it are forgotten."""
        outer = dict(self._known)
        yield
        self._known = outer
