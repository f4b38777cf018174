"""The built-ins for copies whose calls need more handling than their declarations give."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from xdsl.ir import Block, Region

from pypto_ir.dialects.system.control import SectionOp, YieldOp
from pypto_ir.dialects.tile.merging import LoadMergedOp
from pypto_ir.dialects.tile.transfer import InitOutputOp, LoadOp
from pypto_ir.dialects.types import dtype_of
from pypto_ir.frontend.binding import bind_arguments, create, spellings
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Refusal, Value
from pypto_ir.target import Core

if TYPE_CHECKING:
    from pypto_ir.frontend.pro.translator import ProTranslator


def _copy(spelling: str, tr: ProTranslator, /, *args: Value, **keywords: Value) -> None:
    """Copy data. A `scale` that is an integer constant is the factor itself; a run-time integer is a bit pattern."""
    ((op, fixed),) = spellings()[spelling]
    if fixed.get("in_tiles") and "tile_offsets" in keywords:
        if "offsets" in keywords:
            raise Refusal("the offsets are given twice; pass only `tile_offsets`")
        keywords["offsets"] = keywords.pop("tile_offsets")
    if type(keywords.get("scale")) is int:
        keywords["scale"] = float(keywords["scale"])
    create(tr.builder, op, **bind_arguments(tr.builder, op, fixed, tr.current_call._replace(kwargs=keywords)))


for _spelling in ("load_tile", "store", "store_tile", "move", "insert"):
    builtin(_spelling)(partial(_copy, _spelling))


@builtin("load")
def load(tr: ProTranslator, /, *args: Value, **keywords: Value) -> None:
    """Load a tile with `tile.load`, or with `tile.load_merged` if `order` has three axes."""
    order = keywords.get("order", args[3] if len(args) > 3 else None)
    op = LoadMergedOp if isinstance(order, tuple) and len(order) == 3 else LoadOp
    create(tr.builder, op, **bind_arguments(tr.builder, op, {}, tr.current_call))


@builtin("init_output")
def init_output(tr: ProTranslator, tensor: Value, *, offset: Value = 0, size: Value, value: Value = 0) -> None:
    """Fill part of a tensor with a value. Outside a section, the cube core of a hybrid kernel skips the call."""
    call = tr.current_call._replace(args=(tensor,), kwargs={"offset": offset, "size": size, "value": value})
    arguments = bind_arguments(tr.builder, InitOutputOp, {}, call)
    dtype = dtype_of(arguments["tensor"])
    lowest = -(1 << dtype.width - 1) if dtype.is_signed() else 0
    if type(value) is int and dtype.is_int() and not lowest <= value < lowest + (1 << dtype.width):
        raise Refusal(f"value={value} does not fit {dtype}; give one that the tensor can hold")
    if tr.core is not None or len(tr.cores) == 1:
        create(tr.builder, InitOutputOp, **arguments)
        return
    with tr.builder.inside(Block()) as body:
        create(tr.builder, InitOutputOp, **arguments)
        tr.builder.emit(YieldOp())
    tr.builder.emit(SectionOp(Core.vector, [], Region(body)))
