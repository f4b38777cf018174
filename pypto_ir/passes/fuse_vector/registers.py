"""Counts the registers that a vector function needs at once."""

from xdsl.ir import Block, SSAValue

from pypto_ir.dialects.vf.registers import MASK_REGISTERS, VECTOR_REGISTERS, MaskType, RegisterType


def fits_register_file(body: Block) -> bool:
    limits = {RegisterType: VECTOR_REGISTERS, MaskType: MASK_REGISTERS}
    return all(most_live(body, kind) <= limit for kind, limit in limits.items())


def most_live(block: Block, kind: type, after: frozenset[SSAValue] = frozenset()) -> int:
    """Return the most values of a type that are live at any op. A result is counted beside its operands."""
    live, most = set(after), 0
    for op in reversed(block.ops):
        results = {it for it in op.results if isinstance(it.type, kind)}
        used = {it for inner in op.walk() for it in inner.operands if isinstance(it.type, kind)}
        outside = {it for it in used if not op.is_ancestor(it.owner)}
        most = max(most, len(live | results | outside))
        live = (live - results) | outside
        for region in op.regions:  # what a loop takes from outside is needed again on the next trip
            most = max(most, most_live(region.block, kind, frozenset(live)))
    return most
