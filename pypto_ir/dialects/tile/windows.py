"""The rule that keeps a window inside its tensor. The compiler and the simulator both apply it."""

from collections.abc import Sequence

Axes = tuple[int | None, int | None]
"""The axes of a tensor that a window's rows and columns run along."""


def row_axis(axes: Axes) -> int | None:
    """Return the outer of a window's two axes, or None unless the tensor has a further axis outside it."""
    return None if axes[0] is None or axes[1] is None else min(axes[0], axes[1]) or None


def extents_along(axes: Axes, shape: Sequence[int], rank: int) -> list[int]:
    """Return the size of a window on each axis of its tensor."""
    sizes = dict(zip(axes, shape, strict=True))
    return [sizes.get(axis, 1) for axis in range(rank)]


def stray_axis(
    offsets: Sequence[int],
    extents: Sequence[int],
    shape: Sequence[int],
    strides: Sequence[int] = (),
    rows: int | None = None,
) -> int | None:
    """Return an axis that a window leaves, or None. The axis `rows` may run on into a dense outer axis."""
    for axis, (start, extent, size) in enumerate(zip(offsets, extents, shape, strict=True)):
        room, outer = size - start, axis - 1
        while axis == rows and outer >= 0 and (shape[outer] == 1 or strides[outer] == size * strides[axis]):
            room += (shape[outer] - 1 - offsets[outer]) * size
            size *= shape[outer]
            outer -= 1
        if start < 0 or extent > room:
            return axis
    return None


def is_known_idiom(
    axis: int, offsets: Sequence[int], extents: Sequence[int], shape: Sequence[int], strides: Sequence[int]
) -> bool:
    """Tell whether a window leaves `axis` as working kernels do, since the device reads only the strides.

    One line may hold several whole rows of a dense tensor. And an axis of size 1 may have been given a stride that
    repeats the axes inside it, or cuts them into rows.
    """
    if offsets[axis] != 0:
        return False
    if axis < len(shape) - 1:
        return shape[axis] == 1 and strides[axis] < shape[axis + 1] * strides[axis + 1]
    is_dense = axis > 0 and strides[axis - 1] == shape[axis] * strides[axis]
    return is_dense and max(extents[:axis]) == 1 and shape[axis] > 0 and extents[axis] % shape[axis] == 0


def leaving(
    offsets: Sequence[object],
    window: Sequence[int],
    axis: int,
    name: str,
    shape: Sequence[object],
    fix: str = "change the offsets or the valid shape",
) -> str:
    """Return the message for a window that leaves an axis."""
    corner, sizes = (", ".join("?" if each is None else str(each) for each in part) for part in (offsets, shape))
    cause = f"a {window[0]}x{window[1]} window at [{corner}] reaches outside {name} of shape [{sizes}] on axis {axis}"
    return f"{cause}; {fix}"
