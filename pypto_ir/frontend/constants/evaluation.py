"""Evaluates a whole expression of constants, with a check around each part that can grow."""

import ast
import copy
from collections.abc import Callable, Mapping
from typing import Any

from pypto_ir.frontend import limits
from pypto_ir.frontend.constants.calls import bounded, call_checked, counted


def _checked_specification(text: str) -> str:
    limits.check_widths(text)
    return text


def _through(hook: str, *parts: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(hook, ast.Load()), list(parts), [])


class _Checked(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _through("<operate>", ast.Constant(type(node.op).__name__), node.left, node.right)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(ast.Name("<call>", ast.Load()), [node.func, *node.args], node.keywords)

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        return ast.Starred(_through("<count>", node.value), node.ctx) if isinstance(node.ctx, ast.Load) else node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        if node.format_spec is not None:
            node.format_spec = ast.JoinedStr([ast.FormattedValue(_through("<widths>", node.format_spec), -1, None)])
        return node


def evaluate(
    node: ast.expr, names: Mapping[str, Any], file: str, operators: Mapping[object, Callable[..., Any]]
) -> Any:
    def operate(name: str, left: Any, right: Any) -> Any:
        limits.check_operation(kind := getattr(ast, name), left, right)
        return operators[kind](left, right)

    hooks = {"<operate>": operate, "<call>": call_checked, "<count>": counted, "<widths>": _checked_specification}
    tree = ast.Expression(ast.copy_location(_Checked().visit(copy.deepcopy(node)), node))
    code = compile(ast.fix_missing_locations(tree), file, "eval")
    with bounded("this expression", file):
        return eval(code, {**names, **hooks})
