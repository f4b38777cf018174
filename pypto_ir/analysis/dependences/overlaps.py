"""Finds the slots of different accesses that may share bytes, without comparing every two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.dependences.accesses import Access, Piece, Use
from pypto_ir.analysis.dependences.residues import Residue
from pypto_ir.analysis.windows import Patch, Windows
from pypto_ir.dialects.instruction import Window
from pypto_ir.target import Pipe

_MAX_PATCHES = 64
"""Per tensor. Patches are compared pair by pair, so with more than this the tensor counts as one piece."""


class Overlap(NamedTuple):
    """Two accesses by number, each at one of its slots. Patches of GM have yet to be compared."""

    earlier: int
    later: int
    first_slot: int
    second_slot: int
    first: Piece
    second: Piece


def overlaps(accesses: Sequence[Access], windows: Windows, one_core: bool) -> Iterator[Overlap]:
    """Yield each pair in both orders, and each slot with itself.

    If `one_core` makes them all, two that their pipe keeps in order are left out, unless one is of a ring.
    """
    by_memory: dict[Hashable, list[tuple[int, int, Piece]]] = defaultdict(list)
    for number, access in enumerate(accesses):
        by_memory[access.memory] += [(number, slot, piece) for slot, piece in access.slots]
    for entries in by_memory.values():
        wheres = [piece.where for _, _, piece in entries]
        spans = _rows(wheres, windows) or [where if isinstance(where, range) else range(1) for where in wheres]
        active: dict[Pipe | None, list[int]] = defaultdict(list)
        for at in sorted((at for at, span in enumerate(spans) if span), key=lambda at: spans[at].start):
            access, met = accesses[entries[at][0]], list[int]()
            own = access.pipe if one_core and access.in_order and len(access.pieces) == 1 else None
            for pipe, group in active.items():
                if pipe is None or pipe is not own:
                    group[:] = [other for other in group if spans[other].stop > spans[at].start]
                    met += group
            pairs = [(at, at), *((other, at) for other in met), *((at, other) for other in met)]
            for one, other in ((entries[a], entries[b]) for a, b in pairs):
                yield Overlap(one[0], other[0], one[1], other[1], one[2], other[2])
            active[own].append(at)


def _rows(wheres: Sequence[range | Patch], windows: Windows) -> list[range]:
    """Return the span of each window along its first axis, if they are all constant and of one tensor."""
    spans: list[range] = []
    tensors: set[SSAValue] = set()
    for where in wheres:
        if not isinstance(where, Patch) or not isinstance(part := where.part, Window) or where.merged:
            return []
        if not part.offsets or not isinstance(offset := part.offsets[0], int):
            return []
        tensors.add(where.tensor)
        spans.append(range(offset * part.scales[0], offset * part.scales[0] + part.extents[0]))
    return spans if len(tensors) == 1 and windows.is_plain(tensors.pop()) else []


def coarsened(uses: list[list[Use]], windows: Windows) -> list[list[Use]]:
    """Treat each tensor that has too many patches to compare as one piece."""
    patches: dict[Hashable, set[Access]] = defaultdict(set)
    for use in (use for each in uses for use in each if isinstance(use.access.slots[0][1].where, Patch)):
        patches[use.access.memory].add(use.access)
    crowded = {
        memory
        for memory, crowd in patches.items()
        if len(crowd) > _MAX_PATCHES and not _rows([it.where for each in crowd for _, it in each.slots], windows)
    }

    def whole(use: Use) -> Use:
        piece = use.access.slots[0][1]
        assert isinstance(piece.where, Patch)
        pieces = (piece._replace(where=Patch(piece.where.tensor, None)),)
        return Use(use.access._replace(pieces=pieces, loops=()), Residue(1))

    return [[whole(use) if use.access.memory in crowded else use for use in each] for each in uses] if crowded else uses


def with_rings_joined(steps: Sequence[Step], uses: list[list[Use]]) -> list[list[Use]]:
    """Give a fixed tile that is a slot of a ring, as `g[0]` in a prologue, its place in that ring.

    That is not done inside the loops that turn the ring, where it would make them lose their frame.
    """
    rings: dict[tuple[Hashable, int], tuple[int, int]] = {}
    turning: dict[tuple[Hashable, int], set[Step]] = defaultdict(set)
    for step, each in zip(steps, uses, strict=True):
        for use in each:
            for slot, piece in use.access.slots if use.at.modulus > 1 else ():
                if isinstance(piece.where, range):
                    rings.setdefault((use.access.memory, piece.where.start), (slot, use.at.modulus))
                    turning[use.access.memory, piece.where.start].update(step.body.loops[-1:] * bool(use.at.terms))

    def joined(step: Step, use: Use) -> Use:
        piece = use.access.pieces[0]
        if use.at.modulus > 1 or piece is None or not isinstance(piece.where, range):
            return use
        key = use.access.memory, piece.where.start
        if key not in rings or not turning[key].isdisjoint(step.body.loops):
            return use
        slot, size = rings[key]
        pieces = tuple(piece if at == slot else None for at in range(size))
        return Use(use.access._replace(pieces=pieces), Residue(size, slot), use.tile)

    return [[joined(step, use) for use in each] for step, each in zip(steps, uses, strict=True)] if rings else uses
