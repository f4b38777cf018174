"""Finds the names that are live after each loop, branch and section, so that only those are merged."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pypto_ir.target import Core

Names = frozenset[str]
_NONE: Names = frozenset()


def names_in(*nodes: Any) -> tuple[set[str], set[str]]:
    """Return the names that the nodes read, and those that they assign."""
    read: set[str] = set()
    assigned: set[str] = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        kind = type(node)
        if kind is ast.Name:
            (read if type(node.ctx) is ast.Load else assigned).add(node.id)
        elif kind is ast.Attribute:
            pending.append(node.value)
        elif kind is list:
            pending += node
        elif kind is not ast.Constant and isinstance(node, ast.AST):
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                read.add(node.target.id)
            pending += [getattr(node, field, None) for field in node._fields]
    return read, assigned


class _Exits(NamedTuple):
    """The names that are live at the targets of `break` and `continue`."""

    broken: Names = _NONE
    continued: Names = _NONE


class Liveness:
    """The live names of one function. `section_of` gives the kind of core that runs a `with`, if its text shows it."""

    def __init__(self, body: Sequence[ast.stmt], section_of: Callable[[ast.With], Core | None]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}
        self._section_of = section_of
        self._names: dict[ast.AST, tuple[set[str], set[str]]] = {}
        for core in Core:
            self._core = core
            self._exposed: dict[ast.stmt, Names] = {}
            self._before(body, _NONE, _Exits(), record=True)

    def _uses(self, node: ast.AST) -> tuple[set[str], set[str]]:
        if node not in self._names:
            self._names[node] = names_in(node)
        return self._names[node]

    def _before(self, body: Sequence[ast.stmt], after: Names, exits: _Exits, record: bool) -> Names:
        live = set(after)
        for node in reversed(body):
            if isinstance(node, ast.If | ast.For | ast.While | ast.With):
                following = frozenset(live)
                if record:
                    self.after[node] = self.after.get(node, _NONE) | following
                live = set(self._before_compound(node, following, exits, record))
            elif isinstance(node, ast.Break | ast.Continue):
                live = set(exits.broken if isinstance(node, ast.Break) else exits.continued)
            else:
                read, assigned = self._uses(node)
                if isinstance(node, ast.Return):
                    live.clear()
                elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
                    live -= assigned - read
                live |= read
        return frozenset(live)

    def _before_compound(
        self, node: ast.If | ast.For | ast.While | ast.With, after: Names, exits: _Exits, record: bool
    ) -> Names:
        if isinstance(node, ast.If):
            arms = (self._before(arm, after, exits, record) for arm in (node.body, node.orelse))
            return _NONE.union(self._uses(node.test)[0], *arms)
        if isinstance(node, ast.With):
            core = self._section_of(node)
            if core is not None and core is not self._core:
                return after
            inside = self._before(node.body, after, exits, record).union(*(self._uses(it)[0] for it in node.items))
            return inside | after if core is None else inside
        if node not in self._exposed:
            exposed = self._before(node.body, _NONE, _Exits(), record=False)
            is_for = isinstance(node, ast.For)
            read, assigned = self._uses(node.target if isinstance(node, ast.For) else node.test)
            self._exposed[node] = exposed - assigned if is_for else exposed | read
        head = after | self._exposed[node]
        if record:
            self.at_head[node] = self.at_head.get(node, _NONE) | head
            self._before(node.body, head, _Exits(after, head), record)
        return head | self._uses(node.iter)[0] if isinstance(node, ast.For) else head
