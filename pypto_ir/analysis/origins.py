"""Traces a value back to its definitions, through control flow and run-time choices."""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.references import choices
from pypto_ir.dialects.structure import as_branch, as_loop, value_flows, walk
from pypto_ir.dialects.system.control import RegionOp
from pypto_ir.dialects.system.scalars import UndefinedOp


def merges(root: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Yield each (source, merged) pair under `root` where control flow or a run-time choice passes a value on."""
    yield from value_flows(root)
    yield from choices(walk(root))


def _defines(value: SSAValue) -> bool:
    """Return whether a value with no incoming flow is a definition, unlike the result of a region that never ends."""
    owner = value.owner
    if not isinstance(owner, Operation):
        return True
    return not (isinstance(owner, UndefinedOp | RegionOp) or as_loop(owner) or as_branch(owner))


class Origins:
    """Maps each value under `root` to the definitions that may reach it. Drop it when control flow changes."""

    def __init__(self, root: Operation) -> None:
        self._sources: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._known: dict[SSAValue, frozenset[SSAValue]] = {}
        for source, merged in merges(root):
            self._sources[merged].append(source)

    def of(self, value: SSAValue) -> frozenset[SSAValue]:
        """Return the definitions that a value may be: arguments, allocations, slots, views and the like.

        A value that is not merged is its own origin. One that is undefined on every path has none.
        """
        if value not in self._known:
            found: set[SSAValue] = set()
            seen, pending = {value}, [value]
            while pending:
                current = pending.pop()
                if current in self._known:
                    found |= self._known[current]
                elif current in self._sources:
                    fresh = set(self._sources[current]) - seen
                    seen |= fresh
                    pending.extend(fresh)
                elif _defines(current):
                    found.add(current)
            self._known[value] = frozenset(found)
        return self._known[value]
