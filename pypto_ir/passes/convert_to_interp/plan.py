"""Decide, for each family of descriptors, what is constant, what travels as scalars and what lives in cells."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.origins import merges
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.references import Families
from pypto_ir.dialects.structure import ancestors, as_loop, constant_of
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.dialects.tile import descriptors
from pypto_ir.dialects.types import GroupType, PointerType, TensorType, TileType, tile_spec
from pypto_ir.passes.convert_to_interp.state import Table
from pypto_ir.passes.support.editing import bodies, program_ops

Extent = tuple[int, int, int]
"""The number of an allocation, an offset in one of its tiles, and that tile's planned bytes."""
UNPLANNED: Extent = (0, 0, 0)
EXTENT = slice(4, 7)
"""Where a tile's fields hold its extent."""


@dataclass(eq=False)
class Family:
    """The descriptors that a family of values may refer to. A descriptor's *handle* is its index in these lists."""

    label: str = ""
    addresses: list[int | None] = field(default_factory=list)
    """The address of each descriptor, or None where it is known only at run time."""
    mutex_ids: list[tuple[int, ...]] = field(default_factory=list)
    extents: list[Extent | None] = field(default_factory=list)
    """The extent of each descriptor, or None for a view, which takes its source's."""
    fixed_extent: list[int | None] = field(default_factory=list)
    """The parts of the extent that all members agree on, and None for the others."""
    shared: bool = False
    """Whether the other kind of core accesses a member too."""
    inherits_shape: bool = False
    """Whether a member takes its valid shape from another tile, not from its type."""
    changing: Table | None = None
    """The table of valid shapes or of tensor steps, if any op sets them."""
    fixed_steps: list[int | None] = field(default_factory=list)
    """The steps that every `set_stride` of the family agrees on, and None for the others."""
    cursors: Table | None = None
    """The table of cursors, by the handle of a group's first slot, if any op advances them."""


class Plan:
    """A descriptor value becomes a tuple of integers, its *fields*:

    - pointer: address
    - group: the handle of its first slot
    - tile: address, handle, valid rows, valid columns, the three parts of its extent, mutex ids
    - tensor: address, handle, sizes, strides

    A family with a `changing` table keeps its valid shapes there instead, or a tensor's steps, under the handle.
    """

    def __init__(self, core: CoreOp, arguments: Sequence[SSAValue]) -> None:
        ops = program_ops(core)
        self._families = Families(ops, list(merges(core)))
        self._by_head: defaultdict[SSAValue, Family] = defaultdict(Family)
        self.handles: dict[SSAValue, int] = {}
        """The handle of each value that defines descriptors. A group has that of its first slot."""
        self.survivors: dict[SSAValue, list[SSAValue]] = {}
        """For a value made in a loop, the carried values that may still hold what an earlier trip made there.

        It has one more handle (a group, one more run of them) for each, so that one is always free.
        """
        self.written_in: defaultdict[Operation, set[Table]] = defaultdict(set)
        """The tables that the regions of an op may write."""
        self.extents: dict[SSAValue, Extent] = {}
        """The extent of each allocation."""
        self.mutex_count = max((op.position + 1 for op in ops if isinstance(op, descriptors.MutexIdOp)), default=0)
        for argument in arguments:
            if isinstance(argument.type, TensorType):
                self._register(argument, [None])
        for op in ops:
            self._note_definition(op)
        for op in ops:
            self._note_mutation(op)
        for value in list(self.handles):
            self._note_survivors(value)
        for op in ops:
            self._note_writes(op)
        self._fix_extents([op for op in ops if isinstance(op, descriptors.DerivedTileOp)])

    def family(self, value: SSAValue) -> Family:
        return self._by_head[self._families.head(value)]

    def fixed_fields(self, value: SSAValue) -> list[int | None]:
        """Return the fields that are constant throughout the value's family, with None for the others."""
        family = self.family(value)
        if isinstance(value.type, PointerType):
            return [None]
        if isinstance(value.type, GroupType):
            return [None if len(family.addresses) > value.type.data.depth else 0]
        handle = None if family.changing and len(family.addresses) > 1 else 0
        if isinstance(value.type, TensorType):
            shape = value.type.data.shape
            return [None, handle, *shape, *[None] * len(shape)]
        address = family.addresses[0] if len(family.addresses) == 1 else None
        varies = family.inherits_shape and not family.changing
        valid = (None, None) if varies else tile_spec(value).initial_valid
        return [address, handle, *valid, *(family.fixed_extent or UNPLANNED), *[None] * self.mutex_count]

    def _register(self, value: SSAValue, addresses: Sequence[int | None], ids: Sequence[tuple[int, ...]] = ()) -> None:
        family = self.family(value)
        family.label = family.label or value.name_hint or ""
        self.handles[value] = len(family.addresses)
        family.addresses.extend(addresses)
        family.mutex_ids.extend(ids or [()] * len(addresses))
        family.extents.extend([self.extents.get(value)] * len(addresses))

    def _fix_extents(self, views: Sequence[descriptors.DerivedTileOp]) -> None:
        """Find the constant parts of each family's extent. This iterates, as views can form a cycle in a loop."""

        def join(family: Family, extent: Sequence[int | None]) -> bool:
            old = family.fixed_extent
            family.fixed_extent = [a if a == b else None for a, b in zip(old or extent, extent, strict=True)]
            return family.fixed_extent != old

        for value, extent in self.extents.items():
            join(self.family(value), extent)
        changed = True
        while changed:
            changed = False
            for op in views:
                if source := self.family(op.source).fixed_extent:
                    moves = isinstance(op, descriptors.SubviewOp) and source[2] != 0
                    changed |= join(self.family(op.result), [source[0], None if moves else source[1], source[2]])

    def _note_definition(self, op: Operation) -> None:
        if isinstance(op, descriptors.AllocationOp):
            if (addresses := op.slot_addresses()) is None:
                raise refuse(op, "this tile has no address; give it one with `addr` or `addrs`, or run plan-memory")
            self.extents[op.result] = (len(self.extents) + 1, 0, op.planned) if op.planned else UNPLANNED
            self.family(op.result).shared |= op.shared
            self._register(op.result, addresses, op.slot_mutex_ids())
        elif isinstance(op, descriptors.DerivedTileOp | descriptors.MakeTensorOp):
            self._register(op.result, [None])
            self.family(op.result).inherits_shape |= not isinstance(op, descriptors.ReinterpretOp)

    def _note_mutation(self, op: Operation) -> None:
        if isinstance(op, descriptors.SetValidShapeOp):
            family = self.family(op.tile)
            family.changing = family.changing or _table(family, "rows", "cols")
        elif isinstance(op, descriptors.SetStrideOp):
            family = self.family(op.tensor)
            family.changing = family.changing or _table(family, "row_step", "col_step", "stepped")
            steps = [constant_of(step) for step in op.stride]
            family.fixed_steps = [
                a if a == b else None for a, b in zip(family.fixed_steps or steps, steps, strict=False)
            ]
        elif isinstance(op, descriptors.NextOp) and descriptors.group_depth(op.group) > 1:
            family = self.family(op.group)
            family.cursors = family.cursors or _table(family, "cursor")

    def _note_survivors(self, value: SSAValue) -> None:
        family = self.family(value)
        group = value.owner if isinstance(value.owner, descriptors.MakeGroupOp) else None
        if not (family.changing or (group and family.cursors)) or not isinstance(value.owner, Operation):
            return
        kinds = [value.type, TileType(tile_spec(value))] if group and family.changing else [value.type]
        loops = filter(as_loop, ancestors(value.owner))
        carried: list[SSAValue] = [
            held for loop in loops for body in bodies(loop) for held in body.args if held.type in kinds
        ]
        if survivors := [held for held in carried if self.family(held) is family]:
            self.survivors[value] = survivors
            addresses: Sequence[int | None] = (group.addrs or ()) if group else [None]
            for _ in range(len(survivors) + 1):
                self._register(value, addresses, group.slot_mutex_ids() if group else ())
            self.handles[value] -= len(survivors) * len(addresses)
            for table in filter(None, (family.changing, family.cursors)):
                table.rows = len(family.addresses)

    def _note_writes(self, op: Operation) -> None:
        if isinstance(op, descriptors.SetValidShapeOp | descriptors.SetStrideOp):
            tables = [self.family(op.operands[0]).changing]
        elif isinstance(op, descriptors.NextOp):
            tables = [self.family(op.group).cursors]
        elif op.results and op.results[0] in self.handles:
            family = self.family(op.results[0])
            tables = [family.changing, family.cursors]
        else:
            return
        for table in filter(None, tables):
            parent = op.parent_op()
            while parent is not None and table not in self.written_in[parent]:
                self.written_in[parent].add(table)
                parent = parent.parent_op()


def _table(family: Family, *columns: str) -> Table:
    prefix = f"{family.label}." if family.label else ""
    return Table([prefix + column for column in columns], max(len(family.addresses), 1))
