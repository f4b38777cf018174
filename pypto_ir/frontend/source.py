"""Finds the definition of a Python function, and the values of the names that it does not bind."""

from __future__ import annotations

import ast
import builtins
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from types import FunctionType
from typing import Any

from pypto_ir.dialects.locations import file_location
from pypto_ir.frontend.liveness import Liveness, names_in
from pypto_ir.frontend.source_text import closure_of, missing_source, source_text
from pypto_ir.frontend.values import Refusal
from pypto_ir.target import Core

_SECTION_SPELLINGS = {f"section_{core}": core for core in Core}


def spelled_section(node: ast.With) -> Core | None:
    """Return the kind of core whose section a `with` opens, if it is written in the usual way."""
    opened = node.items[0].context_expr
    callee = opened.func if isinstance(opened, ast.Call) else None
    return _SECTION_SPELLINGS.get(getattr(callee, "attr", None) or getattr(callee, "id", ""))


def is_counted(node: ast.AST) -> bool:
    """Return whether a statement is a `for` over `pl.range`, written in the usual way."""
    return isinstance(node, ast.For) and getattr(getattr(node.iter, "func", None), "attr", "") == "range"


def _is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def none_tested(node: ast.AST) -> str | None:
    """Return the name `x` in `x is None`, `x == None` or their negations, and otherwise None."""
    if not isinstance(node, ast.Compare) or len(node.ops) > 1 or not _is_none(node.comparators[0]):
        return None
    is_equality = isinstance(node.ops[0], ast.Is | ast.IsNot | ast.Eq | ast.NotEq)
    return node.left.id if is_equality and isinstance(node.left, ast.Name) else None


class Definition:
    def __init__(self, file: str, node: ast.FunctionDef) -> None:
        self.file, self.node = file, node
        self.location = file_location(file, node.lineno, node.col_offset + 1)
        self._assigned: dict[ast.stmt, set[str]] = {}

    def assigned_in(self, loop: ast.stmt) -> set[str]:
        if loop not in self._assigned:
            targets = [getattr(part, "targets", None) or getattr(part, "target", None) for part in statements_in(loop)]
            self._assigned[loop] = names_in(targets)[1]
        return self._assigned[loop]

    @cached_property
    def optional_names(self) -> set[str]:
        """Return the names that the function sets to None, and also compares with None."""
        seeded = names_in([node for node in statements_in(self.node) if _is_none(getattr(node, "value", None))])[1]
        return seeded and seeded.intersection(map(none_tested, ast.walk(self.node)))

    @cached_property
    def is_plain(self) -> bool:
        """Return whether it has only statements that are always inlined, even in a call on constants."""
        kinds = ast.Expr | ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.If | ast.With | ast.Pass
        return all(isinstance(node, kinds) or is_counted(node) for node in statements_in(self.node)[1:])

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.node.body, spelled_section)


def statements_in(node: ast.AST) -> list[ast.AST]:
    """List every statement under a node. This is faster than `ast.walk`, which also visits expressions."""
    found = [node]
    for current in found:
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            found += getattr(current, field, ())
    return found


@lru_cache(maxsize=32)
def _definitions(file: str, text: str) -> dict[tuple[str, int], Definition]:
    """Return a file's functions by name and first line, which for a decorated function is its first decorator's."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has already shown them, when it compiled the file
        tree = ast.parse(text.removeprefix("\ufeff"), file)
    statements = statements_in(tree)
    for owner in reversed([node for node in statements if isinstance(node, ast.ClassDef)]):
        if any(isinstance(node, ast.FunctionDef) for node in statements_in(owner)):
            from pypto_ir.frontend.class_scope import expand_class_scope

            expand_class_scope(owner)
    return {
        (node.name, min([node.lineno, *(it.lineno for it in node.decorator_list)])): Definition(file, node)
        for node in statements
        if isinstance(node, ast.FunctionDef)
    }


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    if code.co_name == "<lambda>":
        raise Refusal("a lambda cannot be part of a kernel; write it with `def`")
    if code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
        raise Refusal(f"`{code.co_name}` is async, which no part of a kernel can be; write it with a plain `def`")
    with suppress(SyntaxError, ValueError, KeyError):
        return _definitions(code.co_filename, source_text(function))[code.co_name, code.co_firstlineno]
    raise missing_source(code)


def outer_scopes(function: FunctionType) -> list[Mapping[str, Any]]:
    """Return the function's closure, its module's live globals, and Python's built-ins."""
    return [closure_of(function), function.__globals__, vars(builtins)]
