"""The built-ins for debugging."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from pypto_ir.dialects.system.debug import AssertOp, DumpOp
from pypto_ir.frontend import scalars
from pypto_ir.frontend.binding import call_declared, create_from
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Call, Refusal, Value, describe
from pypto_ir.target import DType

if TYPE_CHECKING:
    from pypto_ir.frontend.pro.translator import ProTranslator


@builtin("dump_data")
def dump_data(
    tr: ProTranslator,
    data: Value,
    offsets: Value = None,
    shapes: Value = None,
    *,
    workspace: Value = None,
    loc: Value = False,
    flag: Value = None,
) -> None:
    """Print a tile, a tensor or a window of one: `system.dump`, between two barriers over all pipes."""
    drain = Call(tr.current_call.node, (), {})
    call_declared(tr.builder, "system.bar_all", drain)
    create_from(tr.builder, DumpOp, data=data, offsets=offsets, shapes=shapes, workspace=workspace, loc=loc, flag=flag)
    call_declared(tr.builder, "system.bar_all", drain)


@builtin("pto_assert")
def pto_assert(tr: ProTranslator, condition: Value, format_str: Value = None, *args: Value, loc: Value = False) -> None:
    """If `condition` is false, print its source text and a message in the format of `printf`, and warn."""
    if not scalars.is_number(condition) or scalars.dtype_of(condition) is not DType.BOOL:
        raise Refusal(f"the condition is {describe(condition)}, not a bool; compare it with something")
    node = tr.current_call.node
    written = [*(keyword.value for keyword in node.keywords if keyword.arg == "condition"), *node.args, node][0]
    message = {} if format_str is None else {"format_str": format_str, "args": args}
    create_from(tr.builder, AssertOp, condition=condition, text=ast.unparse(written), loc=loc, **message)
