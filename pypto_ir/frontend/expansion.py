"""Computes from the source alone a lower bound on the statements and tiles that some code expands to.

Translating up to the limit would take many seconds, so a kernel that is plainly past it is refused beforehand.
"""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from inspect import unwrap
from types import FunctionType
from typing import Any

from pypto_ir.frontend import limits
from pypto_ir.frontend.source import definition_of, is_counted, outer_scopes, spelled_section, statements_in
from pypto_ir.frontend.values import Refusal
from pypto_ir.target import Core

_OPERATORS: dict[object, Callable[[int, int], Any]] = {
    ast.Add: operator.add,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}


class LowerBound:
    """Sums a cost for each step and each `make_tile`. Code that a constant might leave out costs nothing."""

    def __init__(self, constants: Mapping[str, Any], *, per_step: int = 0, per_tile: int = 0) -> None:
        self._constants, self._per_step, self._per_tile = constants, per_step, per_tile
        self._bodies: dict[tuple[ast.stmt, FunctionType, Core | None], int] = {}

    def of_function(self, function: FunctionType, core: Core | None) -> int:
        return self.of_body(definition_of(function).node.body, function, core)

    def of_body(self, body: Sequence[ast.stmt], function: FunctionType, core: Core | None) -> int:
        """Return the least cost of `body`, which is the whole of a branch's arm, a loop or `function`."""
        if (key := (body[0], function, core)) not in self._bodies:
            self._bodies[key] = 0  # for recursion, which the translator refuses
            with suppress(Refusal, RecursionError):
                self._bodies[key] = self._of_body(body, function, core)
        return self._bodies[key]

    def _of_body(self, body: Sequence[ast.stmt], function: FunctionType, core: Core | None) -> int:
        cost = 0
        for node in body:
            cost += self._per_step
            if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Return):
                cost += self._of_expression(node.value, function, core)
            elif isinstance(node, ast.With) and (opened := spelled_section(node)) and core in (None, opened):
                cost += self._of_body(node.body, function, opened)
            elif isinstance(node, ast.For):
                times = is_counted(node) or (0 if may_jump(node) else self._length(node.iter, function))
                cost += times * self._of_body(node.body, function, core)
            elif isinstance(node, ast.If):
                cost += min(self._of_body(arm, function, core) for arm in (node.body, node.orelse))
            if may_jump(node):
                break
        return cost

    def _of_expression(self, node: ast.expr | None, function: FunctionType, core: Core | None) -> int:
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            cost = self._of_expression(node.elt, function, core)
            for generator in reversed(node.generators):
                cost = self._length(generator.iter, function) * (self._per_step + (0 if generator.ifs else cost))
            return cost
        cost, parts = 0, []
        if isinstance(node, ast.Call):
            parts = node.args
            callee = self._outer(node.func, function)
            # Skip vector functions, which count their steps separately, and helpers that Python may run instead.
            if isinstance(callee, FunctionType) and unwrap(callee) is callee and not _may_run_in_python(callee):
                cost = limits.STEPS_OF_A_CALL * self._per_step + self.of_function(callee, core)
            elif getattr(node.func, "attr", "") == "make_tile":
                cost = self._per_tile
        elif isinstance(node, ast.BinOp):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Tuple | ast.List):
            parts = node.elts
        return cost + sum(self._of_expression(part, function, core) for part in parts)

    def _length(self, node: ast.expr, function: FunctionType) -> int:
        if isinstance(node, ast.Tuple | ast.List):
            return sum(not isinstance(it, ast.Starred) for it in node.elts)
        if type(elements := self._outer(node, function)) in (tuple, list):
            return len(elements)
        if isinstance(node, ast.Call) and (
            self._outer(node.func, function) is range or getattr(node.func, "attr", "") == "unroll"
        ):
            with suppress(TypeError, ValueError, OverflowError):
                length = len(range(*(self._outer(it, function) for it in node.args)))
                return length if length <= limits.MAX_ELEMENTS else 0  # refused for that instead
        return 0

    def _outer(self, node: ast.expr, function: FunctionType) -> Any:
        """Give the value of a literal, of a name that the function does not bind, or of integer arithmetic on them."""
        if isinstance(node, ast.BinOp) and (operate := _OPERATORS.get(type(node.op))):
            left, right = self._outer(node.left, function), self._outer(node.right, function)
            if type(left) is int and type(right) is int and right > 0:
                limits.check_operation(type(node.op), left, right)
                return operate(left, right)
        code = function.__code__
        if not isinstance(node, ast.Name) or node.id in code.co_varnames or node.id in code.co_cellvars:
            return node.value if isinstance(node, ast.Constant) else None
        return next((scope[node.id] for scope in (self._constants, *outer_scopes(function)) if node.id in scope), None)


def may_jump(node: ast.stmt) -> bool:
    return any(isinstance(it, ast.Return | ast.Break | ast.Continue) for it in statements_in(node))


def _may_run_in_python(function: FunctionType) -> bool:
    try:
        return not definition_of(function).is_plain
    except Refusal:
        return True
