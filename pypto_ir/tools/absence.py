"""Explains, from a script's text, why importing it defined no kernel."""

import ast
import warnings

from pypto_ir.diagnostics import KernelError, SourceLocation, invalid


def no_kernel(path: str, source: bytes) -> KernelError:
    with warnings.catch_warnings(action="ignore"):  # Python has shown them already
        tree = ast.parse(source)
    cause, line = _cause(tree)
    return invalid(f"importing this file defines no kernel{cause}", SourceLocation(path, line))


def _cause(tree: ast.Module) -> tuple[str, int]:
    for statement in tree.body:
        for kernel in filter(_is_jitted, _functions_in(statement)):
            if makers := [it for it in _functions_in(statement) if it is not kernel and kernel in _functions_in(it)]:
                maker = makers[-1].name
                cause = f", since only a call of `{maker}` makes `{kernel.name}`"
                return f"{cause}; call it at the top level, outside the `__main__` block", kernel.lineno
            if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
                return f", since `{kernel.name}` is in its `__main__` block; move it out", kernel.lineno
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
            if any("pypto_ir.embed" in name for name in names):
                cause = ", since it builds its IR with pypto_ir.embed"
                return f"{cause}; run it, save embed.to_text(module) as a .mlir file, and give that", node.lineno
    return "; put a @pl.jit function outside its `__main__` block", 0


def _functions_in(node: ast.AST) -> list[ast.FunctionDef]:
    return [it for it in ast.walk(node) if isinstance(it, ast.FunctionDef)]


def _is_jitted(function: ast.FunctionDef) -> bool:
    callees = (it.func if isinstance(it, ast.Call) else it for it in function.decorator_list)
    return any("jit" in ast.unparse(callee).split(".") for callee in callees)
