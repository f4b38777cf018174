"""The op reference, from the ops' declarations."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import Any

from xdsl.ir import Operation

from devtools.reference.markdown import docstring, fenced, page, table
from pypto_ir import language
from pypto_ir.dialects import get_all_dialects
from pypto_ir.dialects.declaration import DeclaredOp, IndexParam, OperandParam, OptionParam, Param, Role
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.tile.operands import TileConstraint
from pypto_ir.frontend.binding import spellings
from pypto_ir.frontend.builtin_table import Builtin
from pypto_ir.frontend.pro.registry import builtins, known_names
from pypto_ir.target import TARGETS
from pypto_ir.target.machine import ROUTES

_BUILTINS = "builtins"
_ROLES = {Role.NONE: "", Role.READ: "read", Role.WRITE: "written", Role.UPDATE: "updated", Role.SCRATCH: "scratch"}
_INTRODUCTION = """\
# Op reference

Each op has a name in the IR, and most have spellings that call them in a kernel. An operand is *read*, *written*,
*updated* (both) or *scratch* (written, and left with no useful value). A parameter without a default is required.
A tile operand that is passed after the `*` is not locked by `auto_mutex`.
[What differs from the device](../differences.md) has its own page."""


def _summary(thing: object) -> str:
    return " ".join(docstring(thing).partition("\n\n")[0].split())


def _public_name(kind: type) -> str:
    """Return the name under which `pl` exports an enum."""
    return next((name for name in language.__all__ if getattr(language, name) is kind), kind.__name__)


def _literal(value: object) -> str:
    return f"{_public_name(type(value))}.{value.name}" if isinstance(value, Enum) else repr(value)


def _qualified(spelling: str) -> str:
    return spelling if spelling.startswith("vf.") else f"pl.{spelling}"


def _link(text: str, page: str, heading: str) -> str:
    anchor = re.sub(r"[^\w-]", "", heading.lower())
    return f"[{text}]({page}.md#{anchor})"


def _signature(spelling: str, op: type[DeclaredOp], fixed: Mapping[str, Any]) -> str:
    positional: list[str] = []
    keywords: list[str] = []
    for param in op.PARAMS:
        # A kernel names a register op's target by assigning to it.
        if param.name not in fixed and not (param.name == "target" and spelling.startswith("vf.")):
            variadic = isinstance(param, OperandParam) and param.variadic
            word = param.name if param.required else f"{param.name}={_literal(param.default)}"
            if param.keyword_only:
                keywords.append(word)
            else:
                positional.append(f"*{param.name}" if variadic else word)
    star = ["*"] if keywords and not any(word.startswith("*") for word in positional) else []
    note = ", ".join(f"{name}={_literal(value)}" for name, value in fixed.items())
    return f"{_qualified(spelling)}({', '.join([*positional, *star, *keywords])})" + (note and f"  # {note}")


def _accepted(param: Param) -> str:
    if isinstance(param, IndexParam):
        return "integers" if param.is_list else "integer"
    if isinstance(param, OptionParam):
        if issubclass(param.kind, Enum):
            return f"`{_public_name(param.kind)}`: {', '.join(param.kind.__members__)}"
        return "constant integers" if param.kind is tuple else f"constant {param.kind.__name__}"
    assert isinstance(param, OperandParam)
    text = " or ".join(dict.fromkeys(getattr(kind, "NOUN", "scalar") for kind in param.types)) or "any value"
    if isinstance(limits := param.constraint, TileConstraint):
        parts = (", ".join(part) for part in (limits.spaces, limits.layouts, limits.dtypes) if part)
        text += f" ({'; '.join(parts)})" if limits.spaces or limits.layouts or limits.dtypes else ""
    return f"any number of: {text}" if param.variadic else text


def _parameter_row(param: Param) -> list[str]:
    role = _ROLES.get(param.role, "updated") if isinstance(param, OperandParam) else ""
    default = "" if param.required else f"`{_literal(param.default)}`"
    return [f"`{param.name}`", role, _accepted(param), default, " ".join(param.doc.split())]


def _facts(op: type[Operation]) -> Iterator[str]:
    if issubclass(op, Instruction):
        pipe = getattr(op, "PIPE", None)
        yield f"Pipe: {pipe}." if pipe else "Pipe: that of its [data path](README.md#data-paths)."
    if dtypes := getattr(op, "DTYPES", ()):
        yield f"Dtypes: {', '.join(dtypes)}."
    for dim, dtypes in enumerate(getattr(op, "DTYPES_BY_DIM", ())):
        yield f"Dtypes with `dim={dim}`: {', '.join(dtypes)}."
    if dtypes := getattr(op, "SCALAR_FORM_LACKS", ()):
        yield f"Not with a scalar: {', '.join(dtypes)}."
    if getattr(op, "MERGES", False):
        yield "It can merge."
    if results := getattr(op, "RESULTS", 0):
        yield f"Results: {results}."
    for rule in getattr(op, "RULES", ()):
        scope = [f"on {' and '.join(rule.on)}"] if len(rule.on) < len(TARGETS) else []
        scope += [rule.when.text] if rule.when else []
        heading = ", ".join(scope)
        yield f"{heading[0].upper()}{heading[1:]}: {rule.describe()}" if heading else rule.describe()


def _op_entry(op: type[Operation]) -> Iterator[str]:
    yield f"### {op.name}"
    if issubclass(op, DeclaredOp):
        yield fenced("python", [_signature(name, op, fixed) for name, fixed in op.SPELLINGS.items()])
    yield docstring(op)
    yield " ".join(_facts(op))
    yield table(("Parameter", "Role", "Takes", "Default", "Notes"), map(_parameter_row, getattr(op, "PARAMS", ())))


def _dialect_page(name: str, ops: Iterable[type[Operation]]) -> Iterator[str]:
    package = import_module(f"pypto_ir.dialects.{name}")
    yield from (f"# The `{name}` dialect", _summary(package))
    for module, members in groupby(sorted(ops, key=lambda op: op.__module__), lambda op: op.__module__):
        if module == package.__name__:
            yield "## Ops"
        else:
            yield from (
                f"## {module.rpartition('.')[2].replace('_', ' ').capitalize()}",
                docstring(sys.modules[module]),
            )
        for op in members:
            yield from _op_entry(op)


def _builtin_entry(builtin: Builtin) -> Iterator[str]:
    _translator, *params = builtin.signature.parameters.values()
    signature = inspect.Signature([param.replace(annotation=param.empty) for param in params])
    name, function = _qualified(builtin.name), builtin.function
    overloads = spellings().get(builtin.name, [])
    forwards = overloads and all(param.kind in (param.VAR_POSITIONAL, param.VAR_KEYWORD) for param in params)
    lines = [_signature(builtin.name, *overload) for overload in overloads] if forwards else [f"{name}{signature}"]
    yield from (f"## {name}", fenced("python", lines))
    yield docstring(function.func if isinstance(function, partial) else function)
    yield f"See {_op_links(builtin.name)}." if overloads else ""


def _builtins_page() -> Iterator[str]:
    yield from ("# Built-ins", "The names that the front end translates by hand, into no op, one op or several.")
    for _, builtin in sorted(builtins().items()):
        yield from _builtin_entry(builtin)


def _op_links(spelling: str) -> str:
    return ", ".join(_link(f"`{op.name}`", op.dialect_name(), op.name) for op, _ in spellings()[spelling])


def _name_row(spelling: str) -> list[str]:
    name = _qualified(spelling)
    return [f"`{name}`", _op_links(spelling) if spelling in spellings() else _link("built-in", _BUILTINS, name)]


def _index_page() -> Iterator[str]:
    yield _INTRODUCTION
    yield "\n".join(f"- [The `{name}` dialect]({name}.md)" for name in get_all_dialects()) + (
        f"\n- [Built-ins]({_BUILTINS}.md)"
    )
    yield from ("## Names in a kernel", table(("Name", "Op"), map(_name_row, known_names())))
    paths = ([source, end, route.core, route.pipe] for (source, end), route in ROUTES.items())
    yield from ("## Data paths", table(("From", "To", "Core", "Pipe"), paths))


def pages() -> dict[str, str]:
    """Return the text of each page, by its file's name."""
    import_module("pypto_ir.frontend.vector")  # which registers its own built-ins
    blocks = {name: _dialect_page(name, load().operations) for name, load in get_all_dialects().items()}
    blocks |= {_BUILTINS: _builtins_page(), "README": _index_page()}
    return {f"{name}.md": page(parts) for name, parts in blocks.items()}
