"""Applies what Python's compiler does to the functions of a class: name mangling, and a bare `super()`."""

import ast

_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}


def expand_class_scope(owner: ast.ClassDef) -> None:
    """Mangle private names and complete `super()` in a class. Expand an inner class before its outer one."""
    prefix = owner.name.lstrip("_")
    for node in (node for statement in owner.body for node in ast.walk(statement)):
        if isinstance(node, ast.FunctionDef):
            _complete_super(node)
        elif prefix and (field := _NAME_FIELDS.get(type(node))):
            name = getattr(node, field)
            if name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{prefix}{name}")


def _complete_super(method: ast.FunctionDef) -> None:
    parameters = [*method.args.posonlyargs, *method.args.args]
    for node in ast.walk(method) if parameters else ():
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
            node.args = [ast.copy_location(ast.Name(it, ast.Load()), node) for it in ("__class__", parameters[0].arg)]
