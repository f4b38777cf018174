"""The rule that keeps a window inside its tensor. The compiler and the simulator both apply it."""

from collections.abc import Sequence

Axes = tuple[int | None, int | None]
"""The axes of a tensor that a window's rows and columns run along."""


def row_axis(axes: Axes) -> int | None:
    """The outer of a window's two axes, if the tensor has another axis outside it for the window to run on into."""
    return None if axes[0] is None or axes[1] is None else min(axes[0], axes[1]) or None


def extents_along(axes: Axes, shape: Sequence[int], rank: int) -> list[int]:
    """The size of a window on each axis of its tensor."""
    sizes = dict(zip(axes, shape, strict=True))
    return [sizes.get(axis, 1) for axis in range(rank)]


def stray_axis(
    offsets: Sequence[int],
    extents: Sequence[int],
    shape: Sequence[int],
    strides: Sequence[int] = (),
    rows: int | None = None,
) -> int | None:
    """An axis that a window leaves, or None. The axis `rows` continues in the next index of a dense outer axis."""
    for axis, (start, extent, size) in enumerate(zip(offsets, extents, shape, strict=True)):
        room, outer = size - start, axis - 1
        while axis == rows and outer >= 0 and (shape[outer] == 1 or strides[outer] == size * strides[axis]):
            room += (shape[outer] - 1 - offsets[outer]) * size
            size *= shape[outer]
            outer -= 1
        if start < 0 or extent > room:
            return axis
    return None


def leaving(offsets: Sequence[object], window: Sequence[int], axis: int, name: str, shape: Sequence[object]) -> str:
    """The message for a window that leaves an axis."""
    corner, sizes = (", ".join("?" if each is None else str(each) for each in part) for part in (offsets, shape))
    cause = f"a {window[0]}x{window[1]} window at [{corner}] reaches outside {name} of shape [{sizes}] on axis {axis}"
    return f"{cause}; change the offsets or the valid shape"
