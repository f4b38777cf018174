"""Instructions that show a kernel's state to its author."""

from __future__ import annotations

import re
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import Float32Type, Float64Type, IndexType, IntegerType
from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, operands, option, require
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.types import SCALAR_TYPES, PointerType
from pypto_ir.target import Pipe

CONVERSION = re.compile(r"%(?P<flags>[-+ #0]*)(?P<width>[0-9]*)(?:\.(?P<precision>[0-9]*))?(?P<letter>.?)", re.DOTALL)
_WIDEST_FIELD = 4096


class _Accepted(NamedTuple):
    types: tuple[type[Attribute], ...]
    noun: str


_INTEGER = _Accepted((IndexType, IntegerType), "an integer")
_ACCEPTED = {
    **dict.fromkeys("diux", _INTEGER),
    "f": _Accepted((Float32Type, Float64Type), "an fp32 value"),
    # A lowered pointer is its address.
    "p": _Accepted((PointerType, IndexType), "a pointer"),
}


class PrintingOp(Instruction):
    """Adds to its core's printed text. A launch shows the cores' headers only if its kernel holds one."""

    PIPE: ClassVar[Pipe] = Pipe.S


@declare
class PrintfOp(PrintingOp):
    """Print scalars by a C format: `%[flags][width][.precision]` and one of `d`, `i`, `u`, `x`, `f` and `p`."""

    name = "system.printf"
    SPELLINGS = {"printf": {}}

    format_str = option(str, keyword_only=False)
    args = operands(*SCALAR_TYPES, PointerType)
    loc = option(bool, False, doc="Print the file and line of the call first.")

    def check(self) -> None:
        conversions = list(CONVERSION.finditer(self.format_str))
        for found in conversions:
            require(
                found["letter"] in _ACCEPTED,
                f"printf has no conversion {found[0]!r}; use %d, %i, %u, %x, %f or %p, with no length modifier",
            )
            sizes = [found["width"], found["precision"] or ""]
            require(
                all(len(size) < 10 and int(size or 0) <= _WIDEST_FIELD for size in sizes),
                f"a field of the format is too wide; keep widths and precisions within {_WIDEST_FIELD}",
            )
        require(
            len(conversions) == len(self.args),
            f"the format has {len(conversions)} conversion(s) for {len(self.args)} value(s); give one value for each",
        )
        for found, value in zip(conversions, self.args, strict=True):
            types, noun = _ACCEPTED[found["letter"]]
            require(isinstance(value.type, types), f"{found[0]} takes {noun}, not {value.type}; change one of the two")
