"""Finds the valid shape that a tile is certain to have at a node, in constants and run-time values."""

from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import ControlTree
from pypto_ir.analysis.flow import Flow, Node
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.instruction import Extent
from pypto_ir.dialects.structure import ancestors, as_loop, folded, walk
from pypto_ir.dialects.tile.descriptors import AllocationOp, GroupAccessOp, ReinterpretOp, SetValidShapeOp
from pypto_ir.dialects.types import tile_spec

_Facts = dict[SSAValue, Extent]


class ValidShapes:
    def __init__(self, tree: ControlTree, flow: Flow, origins: Origins) -> None:
        self._tree, self._origins = tree, origins
        self._owners_of: dict[SSAValue, frozenset[SSAValue]] = {}
        setters = (op for step in tree.steps for op in step.scalars if isinstance(op, SetValidShapeOp))
        self.reshaped = {owner for op in setters for owner in self._owners(op.tile)}
        arriving: dict[Node, _Facts] = flow.forward({}, self._after, _agreed) if self.reshaped else {}
        self._facts = {node: self._after(node, facts) for node, facts in arriving.items()}

    def at(self, node: Node, tile: SSAValue) -> Extent | None:
        owners = self._owners(tile)
        if owners.isdisjoint(self.reshaped):
            fresh = all(isinstance(owner.owner, AllocationOp | ReinterpretOp) for owner in owners)
            return tile_spec(tile).initial_valid if fresh else None
        facts, name = self._facts[node], self._name(tile)
        return facts.get(name) or (facts.get(name.owner.group) if isinstance(name.owner, GroupAccessOp) else None)

    def _owners(self, value: SSAValue) -> frozenset[SSAValue]:
        if value not in self._owners_of:
            self._owners_of[value] = _owners(self._origins, value)
        return self._owners_of[value]

    def _name(self, value: SSAValue) -> SSAValue:
        """Return the allocation behind a value if that runs only once, and otherwise the value."""
        origins = list(self._origins.of(value))
        made = origins[0].owner if len(origins) == 1 else None
        return origins[0] if isinstance(made, AllocationOp) and not self._tree.step_at[made].body.loops else value

    def _after(self, node: Node, facts: _Facts) -> _Facts:
        for op in node.step.scalars:
            if isinstance(op, SetValidShapeOp):
                changed = self._owners(op.tile)
                facts = {name: shape for name, shape in facts.items() if changed.isdisjoint(self._owners(name))}
                facts[self._name(op.tile)] = folded(op.shape[0]), folded(op.shape[1])
            elif isinstance(op, AllocationOp | ReinterpretOp) and op.result in self.reshaped:
                facts = {**facts, op.result: tile_spec(op.result).initial_valid}
        return facts


class NearestShapes:
    """Finds a tile's valid shape in the `set_validshape` that precedes an op on every path, in the same trips."""

    def __init__(self, root: Operation, origins: Origins) -> None:
        self._origins = origins
        self._changers: dict[SSAValue, set[Operation]] = {}
        """For each tile, view or group, the ops that may change its valid shape, and the ops around those."""
        for op in walk(root):
            if isinstance(op, SetValidShapeOp):
                for owner in _owners(origins, op.tile):
                    self._changers.setdefault(owner, set()).update((op, *ancestors(op)))

    def before(self, op: Operation, tile: SSAValue) -> Extent | None:
        owners = _owners(self._origins, tile)
        if changers := {each for owner in owners for each in self._changers.get(owner, ())}:
            group = tile.owner.group if isinstance(tile.owner, GroupAccessOp) else None
            for level in (op, *ancestors(op)):
                if as_loop(level) and level in changers:
                    return None
                earlier = level.prev_op
                while earlier is not None and earlier not in changers:
                    earlier = earlier.prev_op
                if isinstance(earlier, SetValidShapeOp) and earlier.tile in (tile, group):
                    return folded(earlier.shape[0]), folded(earlier.shape[1])
                if earlier is not None:
                    return None
        fresh = all(isinstance(owner.owner, AllocationOp | ReinterpretOp) for owner in owners)
        return tile_spec(tile).initial_valid if fresh else None


def _owners(origins: Origins, value: SSAValue) -> frozenset[SSAValue]:
    """Return the tiles, views and groups whose descriptors a value may refer to."""
    owners: set[SSAValue] = set()
    for origin in origins.of(value):
        owners |= origins.of(origin.owner.group) if isinstance(origin.owner, GroupAccessOp) else {origin}
    return frozenset(owners)


def _agreed(one: _Facts, other: _Facts) -> _Facts:
    return {name: shape for name, shape in one.items() if other.get(name) == shape}
