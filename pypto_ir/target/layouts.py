"""How a tile's elements lie in memory."""

from enum import StrEnum

BLOCK_BYTES = 32
"""The unit of every on-chip transfer: one fractal row, and the alignment of an ND row."""
FRACTAL_ROWS = 16
SCALE_GROUP = 32
"""The elements along K that share an MX scale."""
SCALE_PAIR = 2
"""MX scales are stored and moved two at a time."""


class Layout(StrEnum):
    """The order of a tile's elements.

    In a fractal layout, the first letter orders the fractals, the second their contents.
    """

    ND = "ND"
    DN = "DN"
    NZ = "NZ"
    ZN = "ZN"
    ZZ = "ZZ"
    NN = "NN"

    @property
    def is_fractal(self) -> bool:
        return self not in (Layout.ND, Layout.DN)


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
