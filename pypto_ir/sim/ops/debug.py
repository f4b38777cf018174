"""What the debugging instructions print."""

import math
import re
from itertools import product

import numpy as np
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute

from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.system.debug import CONVERSION, AssertOp, DumpOp, PrintfOp, TrapOp
from pypto_ir.sim.numerics import Array, widen
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import TensorView, TileView

_MOST_SHOWN = 8192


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


def _formatted(op: PrintfOp | AssertOp, values: tuple[float, ...]) -> str:
    given = zip(values, (value.type for value in op.args), strict=True)
    return CONVERSION.sub(lambda found: _format(found, *next(given)), op.format_str)


def _print(machine: Machine, op: PrintfOp | AssertOp | DumpOp, text: str) -> None:
    machine.print(f"[{source_of(op)}] {text}" if op.loc else text)


@implements(PrintfOp)
def printf(machine: Machine, op: PrintfOp, values: tuple[float, ...]) -> None:
    _print(machine, op, _formatted(op, values))


@implements(AssertOp)
def check_assertion(machine: Machine, op: AssertOp, condition: int, values: tuple[float, ...]) -> None:
    if not condition:
        message = _formatted(op, values).removesuffix("\n")
        _print(machine, op, f"Assertion failed: {op.text}\n" + (message and f"{message}\n"))
        said = f" ({message})" if message else ""
        machine.warn("assertion", f"`{op.text}` is false{said}, and the kernel goes on; check the launch's arguments")


@implements(TrapOp)
def trap(machine: Machine, op: TrapOp) -> None:
    raise Fault("assertion", "the kernel reached a trap, which aborts it; check the condition that leads here")


def _peek(data: TileView | TensorView, spans: list[range]) -> Array:
    starts, shape = [span.start for span in spans], [len(span) for span in spans]
    if isinstance(data, TileView):
        return data.area(shape[0], shape[1], starts[0], starts[1]).peek()
    last = len(spans) - 1
    axes, size = ((last - 1, last), (shape[-2], shape[-1])) if last else ((None, 0), (1, shape[0]))
    matrices = [data.window([*outer, *starts[-2:]], axes, size).peek() for outer in product(*spans[:-2])]
    return np.concatenate(matrices).reshape(shape)


@implements(DumpOp)
def dump(
    machine: Machine,
    op: DumpOp,
    data: TileView | TensorView,
    offsets: tuple[int, ...] | None,
    shapes: tuple[int, ...] | None,
    workspace: TensorView | None,
) -> None:
    whole = data.valid if isinstance(data, TileView) else data.shape
    window = zip(offsets or [0] * len(whole), shapes or whole, whole, strict=True)
    spans = [range(max(start, 0), min(start + size, limit)) for start, size, limit in window]
    values = widen(_peek(data, spans), data.dtype) if all(spans) else np.empty(0)
    shown = np.array2string(values, threshold=_MOST_SHOWN, max_line_width=120, floatmode="unique")
    label = "" if op.flag is None else f"[flag] {op.flag}\n"
    part = ", ".join(f"{span.start}:{max(span.start, span.stop)}" for span in spans)
    _print(machine, op, f"{label}{data.name}, {data.dtype} {list(whole)}, at [{part}]:\n{shown}\n")
