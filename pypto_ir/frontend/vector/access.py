"""`vf.load_align` and `vf.store_align`, whose arguments choose among several ops and ways of addressing."""

from __future__ import annotations

import ast
from enum import Enum
from typing import Any

from xdsl.ir import BlockArgument, OpResult

from pypto_ir.dialects.declaration import DeclaredOp
from pypto_ir.dialects.vf import memory
from pypto_ir.dialects.vf.modes import DataCopyMode, LoadDist, StoreDist
from pypto_ir.dialects.vf.registers import MaskType, RegisterType, lane_bytes
from pypto_ir.frontend.binding import bind_arguments, create
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Compound, Refusal, Value, constant, describe, has_type
from pypto_ir.frontend.vector.translator import Pointer, VectorTranslator, computed_from
from pypto_ir.target import DType
from pypto_ir.target.layouts import BLOCK_BYTES

_LOOP_AXES = 4
_ADDRESS_REGISTERS = 8
UNSTATED_STEP = "no source says how far `post_update` moves a load with no stride; pass the stride to each load"


class AddressRegister(Compound):
    """An address register, which holds an offset in elements. `form` is their dtype, and the call that made it."""

    NOUN = "address register"


def as_pointer(tile: Value) -> Pointer:
    if not isinstance(tile, Pointer):
        raise Refusal(f"`tile` is {describe(tile)}; pass a tile, or `tile + offset`")
    return tile


def addressed(tr: VectorTranslator, tile: Value, offset: Value, post_update: Value) -> Pointer:
    """Return an access's address. With `post_update` that is the pointer's cursor, which then moves by `offset`."""
    pointer, offset = as_pointer(tile), 0 if offset is None else offset
    if isinstance(offset, AddressRegister):
        _note_use(tr, offset)
        width, unit = lane_bytes(pointer.attribute("dtype")), lane_bytes(offset.form[0])
        nbytes = tr.binary(ast.Mult, offset.parts[0], unit)
        return tr.advanced(pointer, offset.parts[0] if unit == width else tr.binary(ast.FloorDiv, nbytes, width))
    offset = _linear(tr, pointer, offset)
    if not constant(post_update, "`post_update`"):
        return tr.advanced(pointer, offset)
    key = cursor_key(tr, pointer)
    if key in tr.guessed_cursors:
        tr.doubt(UNSTATED_STEP)
    cursor = tr.env.get(key, 0)
    pointer = tr.advanced(pointer, cursor)
    tr.env[key] = tr.binary(ast.Add, cursor, offset)
    return pointer


def _linear(tr: VectorTranslator, pointer: Pointer, offset: Value) -> Value:
    if not isinstance(offset, tuple):
        return 0 if offset is None else offset
    if len(offset) != 2:
        raise Refusal(f"the offset is {describe(offset)}; pass a number of elements, or [row, col]")
    return tr.binary(ast.Add, tr.binary(ast.Mult, offset[0], pointer.attribute("shape")[1]), offset[1])


def _note_use(tr: VectorTranslator, register: AddressRegister) -> None:
    lives = tr.address_lives
    made, *_ = lives[register.form[1]]
    lives[register.form[1]].append(next(tr.clock))
    starts = [times[0] for times in lives.values() if times[0] >= made]
    if any(sum(times[0] <= start < times[-1] for times in lives.values()) > _ADDRESS_REGISTERS for start in starts):
        cause = f"more address registers are in use at once than the device's {_ADDRESS_REGISTERS}"
        tr.doubt(f"{cause}; share one between accesses, or pass integer offsets", "invalid")


def _mask_address(tr: VectorTranslator, tile: Value, offset: Value, post_update: Value) -> tuple[Pointer, Value]:
    """Give the pointer of a mask's load or store, and the bytes to add to it. An integer offset counts bytes."""
    pointer = as_pointer(tile)
    if isinstance(offset, AddressRegister):
        return addressed(tr, pointer, offset, post_update), 0
    nbytes, width = _linear(tr, pointer, offset), lane_bytes(pointer.attribute("dtype"))
    if not constant(post_update, "`post_update`"):
        return pointer, nbytes
    if isinstance(nbytes, int) and nbytes % width:
        raise Refusal(f"a mask's step counts bytes, and {nbytes} would misalign the next access; pass a multiple of 32")
    return addressed(tr, pointer, tr.binary(ast.FloorDiv, nbytes, width), True), 0


def cursor_key(tr: VectorTranslator, pointer: Pointer) -> object:
    return "cursor", _expression(tr, pointer)


def _expression(tr: VectorTranslator, pointer: Pointer) -> object:
    """Return the key of a pointer's cursor: the argument for a plain tile, and otherwise the pointer's expression."""
    ssa, node = pointer.parts[0], tr.current_call.node
    if isinstance(ssa, BlockArgument) and ssa.block is tr.builder.entry:
        return ssa.index
    given = (it for it, value in zip(node.args, tr.current_call.args, strict=False) if isinstance(value, Pointer))
    written = next(given, None) or next((it.value for it in node.keywords if it.arg == "tile"), node)
    # One spelling can mean several places, once a name in it is assigned again.
    sources = () if tr.varies_with_loop(pointer) else computed_from(ssa)
    meaning = [(it.op.name, *it.op.properties.values()) if isinstance(it, OpResult) else it for it in sources]
    return tr.frame.caller, ast.dump(written), *meaning


def _addressed_in_blocks(tr: VectorTranslator, tile: Value, repeat_stride: Value, post_update: Value) -> Pointer:
    moves = constant(post_update, "`post_update`") and repeat_stride is not None
    per_block = BLOCK_BYTES // lane_bytes(as_pointer(tile).attribute("dtype"))
    return addressed(tr, tile, tr.binary(ast.Mult, repeat_stride, per_block) if moves else 0, post_update)


def _copies_blocks(mode: Value, dist: Value) -> bool:
    if mode is not None and not isinstance(mode, DataCopyMode):
        raise Refusal(f"`data_copy_mode` is {describe(mode)}; pass DataCopyMode's NORM or DATA_BLOCK_COPY")
    blocks = mode not in (None, DataCopyMode.NORM)
    if blocks and dist is not None and getattr(dist, "form", None) != "NORM":
        raise Refusal("a block copy has no distribution; remove `dist` or `data_copy_mode`")
    return blocks


def _taken(args: list[Value], kind: type[Enum]) -> Value:
    """Remove the option of this type from positional arguments, if only None follows it."""
    while args and args[-1] is None:
        args.pop()
    return args.pop() if args and isinstance(args[-1], kind) else None


def mask_or_all(tr: VectorTranslator, preg: Value) -> Value:
    return tr.all_lanes() if preg is None else preg


def emit_access(tr: VectorTranslator, op: type[DeclaredOp], pointer: Pointer, **arguments: Any) -> Value:
    if issubclass(op, memory.StoreOp):
        registers = tr.numbers_of_sources(arguments.get("src"), arguments.get("second"))
    else:
        registers = tr.numbers_of_targets(tr.current_call)
    call = tr.current_call._replace(args=pointer.parts, kwargs=arguments | {"registers": registers or None})
    results = create(tr.builder, op, **bind_arguments(tr.builder, op, {}, call)).results
    return tuple(results) if len(results) > 1 else results[0] if results else None


@builtin("vf.create_addr_reg")
def create_addr_reg(tr: VectorTranslator, *numbers: Value, dtype: Value = None, **named: Value) -> Value:
    """Make an offset for `vf.load_align` and `vf.store_align`, in elements of `dtype`.

    It takes up to four pairs of a loop's counter and a stride, and is the sum of their products. Given strides alone,
    it applies them to the trips of the enclosing loops, the last stride to the innermost.
    """
    given = [number for number in numbers if number is not None]
    if given and isinstance(given[-1], DType):
        dtype = given.pop()
    if dtype is not None and not isinstance(dtype, DType):
        raise Refusal(f"`dtype` is {describe(dtype)}; pass a dtype")
    names = [f"{part}{axis}" for axis in range(_LOOP_AXES) for part in ("index", "stride")]
    if unknown := sorted(named.keys() - set(names)):
        raise Refusal(f"there is no parameter `{unknown[0]}`; pass (index0, stride0, index1, stride1, ..., dtype)")
    given += [named[name] for name in names if name in named]
    loops = tr.counters
    uses_counter = any(tr.varies_with_loop(index) for index in given[::2])
    if len(given) % 2 == 0 and (uses_counter or len(given) > len(loops)) and 0 < len(given) <= 2 * _LOOP_AXES:
        pairs = list(zip(given[::2], given[1::2], strict=True))
    elif 0 < len(given) <= min(len(loops), _LOOP_AXES):
        pairs = [(tr.trip(*loop), stride) for loop, stride in zip(loops[-len(given) :], given, strict=True)]
        if len(given) < len(loops):
            cause = f"no source says which of the {len(loops)} loops these strides belong to"
            tr.doubt(f"{cause}; give one for each loop, with 0 where the address stays")
    else:
        fix = "pass up to four pairs of a counter and a stride, or a stride for each loop"
        raise Refusal(f"{len(given)} numbers do not fit the {len(loops)} enclosing loops; {fix}")
    offset: Value = 0
    for index, stride in pairs:
        offset = tr.binary(ast.Add, offset, tr.binary(ast.Mult, index, stride))
    origin = tr.frame.caller, tr.current_call.node
    tr.address_lives[origin] = [next(tr.clock)]
    return AddressRegister((dtype or DType.FP32, origin), (offset,))


@builtin("vf.load_align")
def load_align(
    tr: VectorTranslator,
    tile: Value,
    offset: Value = None,
    dist: Value = None,
    dtype: Value = None,
    post_update: Value = False,
    block_stride: Value = 1,
    repeat_stride: Value = None,
    data_copy_mode: Value = None,
) -> Value:
    """Load a register, two registers or a mask from UB. The targets and the modes choose the op.

    An integer `offset` counts elements, but bytes for a mask.
    """
    old, *others = tr.targets(tr.current_call)
    if has_type(old, MaskType):
        pointer, nbytes = _mask_address(tr, tile, offset, post_update)
        return emit_access(tr, memory.LoadMaskOp, pointer, dist=dist, offset=nbytes)
    if dtype is None and has_type(old, RegisterType) and old.type.data != as_pointer(tile).attribute("dtype"):
        dtype = old.type.data
    if _copies_blocks(data_copy_mode, dist):
        pointer = _addressed_in_blocks(tr, tile, repeat_stride, post_update)
        preg = mask_or_all(tr, offset)
        return emit_access(tr, memory.LoadBlocksOp, pointer, preg=preg, block_stride=block_stride, dtype=dtype)
    if others and dist is None:
        dist = LoadDist[f"DINTLV_B{min(32, 8 * lane_bytes(as_pointer(tile).attribute('dtype')))}"]
    return emit_access(tr, memory.LoadAlignOp, addressed(tr, tile, offset, post_update), dist=dist, dtype=dtype)


@builtin("vf.store_align")
def store_align(
    tr: VectorTranslator,
    tile: Value,
    src: Value,
    *args: Value,
    preg: Value = None,
    offset: Value = None,
    dist: Value = None,
    data_copy_mode: Value = None,
    block_stride: Value = 1,
    repeat_stride: Value = None,
    post_update: Value = False,
) -> Value:
    """Store a register, two registers or a mask to UB. The mask and then the offset or strides follow them."""
    rest = list(args)
    if data_copy_mode is None:
        data_copy_mode = _taken(rest, DataCopyMode)
    if dist is None:
        dist = _taken(rest, StoreDist)
    second = rest.pop(0) if rest and has_type(rest[0], RegisterType) else None
    preg = rest.pop(0) if rest and has_type(rest[0], MaskType) else preg
    blocks = _copies_blocks(data_copy_mode, dist)
    if len(rest) > (2 if blocks else 1) or (second is not None and (blocks or has_type(src, MaskType))):
        usage = "mask, block_stride, repeat_stride" if blocks else "mask, offset"
        raise Refusal(f"there are too many positional arguments; pass (tile, src, {usage})")
    if blocks:
        block_stride, repeat_stride = (*rest, *(block_stride, repeat_stride)[len(rest) :])
        pointer = _addressed_in_blocks(tr, addressed(tr, tile, offset, False), repeat_stride, post_update)
        preg = mask_or_all(tr, preg)
        return emit_access(tr, memory.StoreBlocksOp, pointer, src=src, preg=preg, block_stride=block_stride)
    offset = rest[0] if rest else offset
    if has_type(src, MaskType):
        pointer, dropped = _mask_address(tr, tile, offset, post_update)
        if not isinstance(dropped, int) or dropped:
            tr.doubt("a mask's store drops its offset unless `post_update` is set; write `tile + offset`", "invalid")
        return emit_access(tr, memory.StoreMaskOp, pointer, src=src, dist=dist)
    pointer = addressed(tr, tile, offset, post_update)
    if dist is StoreDist.PACK and has_type(src, RegisterType):
        # After a narrowing conversion the register has the tile's dtype already, in every second lane.
        width = lane_bytes(src.type.data)
        if width == 1 or width == lane_bytes(pointer.attribute("dtype")) == 2:
            dist = StoreDist[f"PACK_B{16 * width}"]
    return emit_access(tr, memory.StoreAlignOp, pointer, src=src, preg=preg, second=second, dist=dist)
