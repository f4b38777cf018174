"""The built-ins for SSBUF and the data cache."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pypto_ir.dialects.system.memory import DcciOp, SsbufLoadOp, SsbufOp, SsbufStoreOp
from pypto_ir.frontend.binding import create_from
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.pro.structs import Struct
from pypto_ir.frontend.values import Refusal, Value, describe

if TYPE_CHECKING:
    from pypto_ir.frontend.translator import Translator


def _ssbuf(op: type[SsbufOp], tr: Translator, struct_var: Value, offset: Value) -> None:
    """Copy a struct from (`ssbuf_load`) or to (`ssbuf_store`) the block's SSBUF, at a byte offset."""
    if not isinstance(struct_var, Struct):
        raise Refusal(f"`struct_var` is {describe(struct_var)}; pass a pl.struct, or one element of a struct array")
    layout = " ".join(field.dtype.value + (f"[{field.length}]" if field.length else "") for field in struct_var.form)
    *cells, position = struct_var.parts
    create_from(tr.builder, op, layout=layout, offset=offset, position=position, cells=tuple(cells))


builtin("ssbuf_load")(partial(_ssbuf, SsbufLoadOp))
builtin("ssbuf_store")(partial(_ssbuf, SsbufStoreOp))


@builtin("system.dcci")
def dcci(tr: Translator, target: Value, offset: Value = None, *, cache_line: Value = None, dst: Value = None) -> None:
    """Write back and forget the scalar unit's cache line of one element, or its whole data cache."""
    offsets = offset if isinstance(offset, tuple) else (0 if offset is None else offset,)
    create_from(tr.builder, DcciOp, target=target, offset=offsets, cache_line=cache_line, dst=dst)
