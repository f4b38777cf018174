"""Rewrites `init_values=`, `pl.yield_` and `pl.while_` into the plain rebinding that they spell out."""

from __future__ import annotations

import ast
import copy
from functools import lru_cache

from pypto_ir.diagnostics import KernelError, SourceLocation, invalid
from pypto_ir.frontend.source import Definition


def _call_of(node: ast.AST | None, name: str) -> ast.Call | None:
    callee = node.func if isinstance(node, ast.Call) else None
    return node if isinstance(node, ast.Call) and getattr(callee, "attr", getattr(callee, "id", "")) == name else None


def _initial(node: ast.AST) -> ast.keyword | None:
    keywords = getattr(node.iter, "keywords", ()) if isinstance(node, ast.For) else ()
    return next((keyword for keyword in keywords if keyword.arg == "init_values"), None)


def _assignment(targets: list[ast.expr], value: ast.expr, place: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Tuple(targets, ast.Store())], value), place)


def _values_of(targets: list[ast.expr]) -> ast.expr:
    return ast.Tuple([ast.parse(ast.unparse(target), mode="eval").body for target in targets], ast.Load())


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file

    def _error(self, node: ast.stmt, message: str) -> KernelError:
        return invalid(message, SourceLocation(self._file, node.lineno))

    def visit_For(self, node: ast.For) -> ast.stmt | list[ast.stmt]:
        last = node.body[-1]
        self.generic_visit(node)
        if (initial := _initial(node)) is None:
            return node
        assert isinstance(node.iter, ast.Call)
        node.iter.keywords.remove(initial)
        is_while, parts = _call_of(node.iter, "while_") is not None, getattr(node.target, "elts", [])
        group = node.target if is_while else parts[1] if len(parts) == 2 else None
        if not isinstance(group, ast.Tuple | ast.List):
            raise self._error(node, "the carried values have no names; write `for i, (a, b) in pl.range(...)`")
        carried, after = group.elts, []
        if (yielded := _call_of(getattr(last, "value", None), "yield_")) is None:
            raise self._error(last, "a loop with init_values does not end in pl.yield_; yield each carried value")
        if len(yielded.args) != len(carried):
            raise self._error(last, f"{len(yielded.args)} values are yielded; yield the {len(carried)} carried ones")
        node.body[-1] = _assignment(carried, ast.Tuple(yielded.args, ast.Load()), last)
        if isinstance(last, ast.Assign | ast.AnnAssign):
            target = last.targets[0] if isinstance(last, ast.Assign) else last.target
            after.append(_assignment(getattr(target, "elts", [target]), _values_of(carried), last))
        loop: ast.stmt = node
        if not is_while:
            node.target = parts[0]
        elif (condition := _call_of(getattr(node.body[0], "value", None), "cond")) and len(condition.args) == 1:
            loop = ast.copy_location(ast.While(condition.args[0], node.body[1:], node.orelse), node)
        else:
            raise self._error(node.body[0], "pl.while_ has no condition; make pl.cond(...) its first statement")
        return [_assignment(carried, initial.value, node), loop, *after]


@lru_cache(maxsize=256)
def with_plain_carries(definition: Definition) -> Definition:
    if not any(map(_initial, ast.walk(definition.node))):
        return definition
    node = _Rewriter(definition.file).visit(copy.deepcopy(definition.node))
    return Definition(definition.file, ast.fix_missing_locations(node))
