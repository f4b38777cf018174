"""HiFloat8, whose exponent grows at the mantissa's expense as a value moves away from 1."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_SIGN, _NAN, _INFINITY = 0x80, 0x80, 0x6F
# The prefix that follows the sign bit, and the width of the exponent that it announces.
_EXPONENT_WIDTHS = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}


def _magnitude(code: int) -> float:
    """The value of a code without its sign. The infinity gets the value that it displaces."""
    bits = f"{code:07b}"
    for prefix, width in _EXPONENT_WIDTHS.items():
        if bits.startswith(prefix):
            exponent, mantissa = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            # The exponent is a sign and a magnitude whose leading 1 is implied.
            power = int(("-1" if exponent[0] == "1" else "1") + exponent[1:], 2) if width else 0
            return 2.0**power * (1 + int(mantissa, 2) / (1 << len(mantissa)))
    return 2.0 ** (code - 23) if code else 0.0


@cache
def _magnitudes() -> NDArray[np.float32]:
    return np.array([_magnitude(code) for code in range(_SIGN)], np.float32)


def decode(codes: NDArray[np.uint8]) -> NDArray[np.float32]:
    values = np.concatenate([_magnitudes(), -_magnitudes()])
    values[[_INFINITY, _SIGN | _INFINITY, _NAN]] = np.inf, -np.inf, np.nan
    return np.asarray(values[codes])


def encode(values: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Round to the nearest, with ties away from zero."""
    ascending = np.argsort(_magnitudes())
    steps = _magnitudes()[ascending]
    codes = ascending[np.searchsorted((steps[:-1] + steps[1:]) / 2, np.abs(values), side="right")]
    signed = np.where((values < 0) & (codes != 0), codes | _SIGN, codes)
    return np.where(np.isnan(values), _NAN, signed).astype(np.uint8)
