"""A core's special registers, and what they tell a vector function."""

from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

CTRL_AT_LAUNCH = 0x1000_0000_0000_0008
FLOATS_OVERFLOW, FP8_KEEPS_NAN, ARITHMETIC_SATURATES, INTEGERS_WRAP, OVERRIDES_OPS = 48, 50, 53, 59, 60
"""Bit numbers."""


class Saturation(NamedTuple):
    """Which results saturate where the op does not say. None do until the kernel sets CTRL."""

    floats: bool = False
    integers: bool = False
    keeps_nan: bool = False
    overrides: bool | None = None
    """Whether CTRL claims to decide for every op. None until the kernel sets it."""


NO_SATURATION = Saturation()


@dataclass(slots=True)
class Registers:
    ar: int = 0
    control: int = CTRL_AT_LAUNCH
    mask_words: int = 2**128 - 1
    mask_counts: bool = False
    _saturations: deque[tuple[int, Saturation]] | None = None
    """Each with the number of the instruction that set it."""

    def write_control(self, value: int, order: int) -> None:
        self.control = value
        floats, nan, integers, overrides = (
            bool(value >> bit & 1) for bit in (FLOATS_OVERFLOW, FP8_KEEPS_NAN, INTEGERS_WRAP, OVERRIDES_OPS)
        )
        self._saturations = self._saturations or deque([(0, NO_SATURATION)])
        saturation = Saturation(overrides and not floats, overrides and not integers, nan, overrides)
        self._saturations.append((order, saturation))

    def saturation_at(self, order: int) -> Saturation:
        """For the instruction that V is executing. S runs ahead of it, and may have changed CTRL since."""
        if (changes := self._saturations) is None:
            return NO_SATURATION
        while len(changes) > 1 and changes[1][0] < order:
            changes.popleft()
        return changes[0][1]

    def copy(self) -> "Registers":
        return replace(self, _saturations=self._saturations and self._saturations.copy())

    def state(self) -> tuple[object, ...] | None:
        """Return all but AR, or None while instructions that V has yet to run differ in their saturation."""
        if self._saturations is not None and len(self._saturations) > 1:
            return None
        return self.control, self.mask_words, self.mask_counts, self.saturation_at(0)

    @property
    def vector_mask(self) -> int:
        """The 128 bits of `set_vec_mask`. In count mode, its low word is the number of bits that are set."""
        return (1 << min(self.mask_words % 2**64, 128)) - 1 if self.mask_counts else self.mask_words
