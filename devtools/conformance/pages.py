"""The Python blocks of a Markdown page, and what each of them is."""

import ast
import builtins
import re
import symtable
import textwrap
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from pypto_ir.frontend.liveness import names_in
from pypto_ir.frontend.source import definition_of

_FENCED = re.compile(r"^[ \t]*```py(?:thon)?[ \t]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL | re.IGNORECASE)
_JIT = re.compile(r"^\s*@[\w.]*\bjit\b", re.MULTILINE)


class CodeBlock(NamedTuple):
    line: int
    text: str
    """The block's code, after enough blank lines that it keeps its line numbers from the page."""

    def parse(self) -> ast.Module | None:
        try:
            compile(self.text, "<page>", "exec", dont_inherit=True)  # parsing alone allows a stray `return`
            return ast.parse(self.text)
        except (SyntaxError, ValueError):
            return None

    def mentions_kernel(self) -> bool:
        return _JIT.search(self.text) is not None


def code_blocks(page: str) -> Iterator[CodeBlock]:
    for found in _FENCED.finditer(page):
        above = page.count("\n", 0, found.start(1))
        yield CodeBlock(above + 1, "\n" * above + textwrap.dedent(found[1]))


def is_kernel(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and any(_JIT.match(f"@{ast.unparse(it)}") for it in node.decorator_list)


def test_names(tree: ast.Module) -> list[str]:
    """Return the pytest functions that need no fixture."""
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef) and not node.args.args)
    return [node.name for node in functions if node.name.startswith("test_")]


def is_script(tree: ast.Module) -> bool:
    """Tell whether the code has a `__main__` block or a test, or calls a function that it defines."""
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    running = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    calls = [node.func for part in running for node in ast.walk(part) if isinstance(node, ast.Call)]
    return bool(test_names(tree) or "__name__" in names_in(running)[0] or defined & names_in(calls)[0])


def _free_names(node: ast.AST) -> set[str]:
    """Return the names that the code reads, in any of its scopes, and does not bind at its top level."""
    top = symtable.symtable(ast.unparse(node), "<page>", "exec")
    scopes = [top]
    for scope in scopes:
        scopes += scope.get_children()
    read = {it.get_name() for scope in scopes for it in scope.get_symbols() if it.is_global() and it.is_referenced()}
    return read - {it.get_name() for it in top.get_symbols() if it.is_assigned() or it.is_imported()}


def gap_in(node: ast.AST, names: Mapping[str, Any], known: frozenset[str] = frozenset()) -> str | None:
    """Return why this code, or a function of the page that it uses, is incomplete, or None if it is complete."""
    for part in ast.walk(node):
        if isinstance(part, ast.Expr | ast.Assign | ast.Call | ast.keyword):
            operands = part.args if isinstance(part, ast.Call) else [part.value]
            if any(isinstance(it, ast.Constant) and it.value is ... for it in operands):
                return "it leaves out code with `...`"
    # Skip kernels' bodies: their constants look undefined, and each kernel is checked separately.
    running = ast.Module([_declared(it) for it in node.body], []) if isinstance(node, ast.Module) else node
    for name in sorted(_free_names(running) - known - {"vf", *vars(builtins)}):
        if name not in names:
            return f"the page does not define `{name}`"
        function = getattr(names[name], "__wrapped__", names[name])
        if isinstance(function, FunctionType) and function.__globals__ is names:
            constants = getattr(names[name], "constant_names", ())
            if gap := gap_in(definition_of(function).node, names, known | {name, *constants}):
                return gap
    return None


def _declared(node: ast.stmt) -> ast.stmt:
    return ast.parse(f"{node.name} = None").body[0] if isinstance(node, ast.FunctionDef) and is_kernel(node) else node
