"""What the debugging instructions print."""

import math
import re

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute

from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.system.debug import CONVERSION, PrintfOp
from pypto_ir.sim.semantics import Machine, implements


def _format_integer(value: int, letter: str, flags: str, width: int, precision: str | None) -> str:
    """C's rules, which differ from Python's for a zero, a precision, and the sign of an unsigned value."""
    if letter in "di":
        prefix = "-" if value < 0 else next((sign for sign in "+ " if sign in flags), "")
    else:
        prefix = "0x" if letter == "p" or (letter == "x" and "#" in flags and value) else ""
    digits = format(abs(value), "x" if letter in "xp" else "d")
    if precision is not None:
        digits = digits.lstrip("0").zfill(int(precision or 0))
    elif "0" in flags and "-" not in flags:
        digits = digits.zfill(width - len(prefix))
    return (prefix + digits).ljust(width) if "-" in flags else (prefix + digits).rjust(width)


def _format(found: re.Match[str], value: float, kind: Attribute) -> str:
    letter, flags = found["letter"], found["flags"]
    if letter == "f":
        return (found[0] if math.isfinite(value) else f"%{flags.replace('0', '')}{found['width']}f") % value
    if letter not in "di":
        value %= 1 << (kind.bitwidth if isinstance(kind, IntegerType) else 64)
    return _format_integer(int(value), letter, flags, int(found["width"] or 0), found["precision"])


@implements(PrintfOp)
def printf(machine: Machine, op: PrintfOp, values: tuple[float, ...]) -> None:
    given = zip(values, (value.type for value in op.args), strict=True)
    text = CONVERSION.sub(lambda found: _format(found, *next(given)), op.format_str)
    machine.print(f"[{source_of(op)}] {text}" if op.loc else text)
