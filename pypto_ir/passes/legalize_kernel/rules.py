"""Checks that a target's cores can run each op of a kernel."""

from collections.abc import Iterable
from functools import cache, partial

from xdsl.ir import Block, Operation
from xdsl.utils.exceptions import VerifyException

from pypto_ir.analysis.allocations import MAX_TILES, TOO_MANY_TILES, slot_count
from pypto_ir.diagnostics import Finding, KernelError, warn
from pypto_ir.dialects import pipe
from pypto_ir.dialects.declaration import Index, Role
from pypto_ir.dialects.effects import only_computes
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.references import MUTATORS
from pypto_ir.dialects.structure import as_exit, constant_of, is_structure
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp
from pypto_ir.dialects.system.scalars import CellsType
from pypto_ir.dialects.tile.descriptors import AllocationOp, MakeGroupOp, ReinterpretOp
from pypto_ir.dialects.types import SCALAR_TYPES, PointerType, TensorType, TileSpec, TileType, tile_spec
from pypto_ir.passes.legalize_kernel.features import check_feature, check_support
from pypto_ir.passes.legalize_kernel.tensors import check_tensors
from pypto_ir.passes.support.editing import bodies, program_ops
from pypto_ir.target import Core, DType, Feature, KernelKind, Layout, Pipe, Space
from pypto_ir.target.layouts import BLOCK_BYTES, round_up


def check_tile_count(kernel: KernelOp) -> None:
    count = 0
    for op in program_ops(kernel):
        if isinstance(op, AllocationOp) and (count := count + slot_count(op)) > MAX_TILES:
            raise refuse(op, TOO_MANY_TILES)


def check_kernel(kernel: KernelOp, kind: KernelKind) -> None:
    for argument, name in zip(kernel.body.block.args, kernel.arg_names, strict=True):
        if not isinstance(argument.type, (TensorType, PointerType, CellsType, *SCALAR_TYPES)):
            raise refuse(
                kernel, f"a launch cannot pass `{name.data}`, a {argument.type}; use a tensor, pointer or scalar"
            )
    _Checker(kernel, kind).check_block(kernel.body.block, kind.cores)
    check_tensors(kernel)


def _filled_from_acc(kernel: KernelOp) -> set[TileSpec]:
    """Return the types of the L1 tiles that FIX writes. Only FIX can leave a matrix there in ND or DN."""
    copies = (op for op in program_ops(kernel) if isinstance(op, Instruction) and op.route() == (Space.Acc, Space.Mat))
    return {tile_spec(value) for op in copies for param, value in op.memory_operands() if param.role is Role.WRITE}


def _bad_id(op: Operation, message: str) -> KernelError:
    return KernelError([Finding("event-id", "error", message, (source_of(op),))])


def _check_ids(op: Operation, noun: str, ids: Iterable[Index], count: int, lowest: int = 0) -> None:
    for known in map(constant_of, ids):
        if known is not None and not lowest <= known < count:
            raise _bad_id(op, f"{noun} {known} is out of range; use 0 to {count - 1}")


def _legal_layouts(spec: TileSpec, default: Layout) -> list[Layout]:
    if spec.space in (Space.Vec, Space.Bias):
        return list(Layout)
    layouts = [default]
    if spec.space is Space.Left:
        layouts += [Layout.NZ, Layout.ZZ]
    elif spec.space is Space.Mat:
        layouts.append(Layout.ZN)
        if spec.dtype is DType.FP8E8M0:
            layouts += [Layout.ZZ, Layout.NN]
        # Per-channel scales and bias rows pass through L1 unblocked.
        if spec.dtype.width == 64 or spec.rows == 1:
            layouts.append(Layout.ND)
    return list(dict.fromkeys(layouts))


class _Checker:
    def __init__(self, kernel: KernelOp, kind: KernelKind) -> None:
        self._target, self._kind = kernel.target, kind
        self._filled_from_acc = cache(partial(_filled_from_acc, kernel))

    def check_block(self, block: Block, cores: tuple[Core, ...]) -> None:
        for op in block.ops:
            if isinstance(op, Instruction):
                self._check_instruction(op, cores)
            elif isinstance(op, pipe.SyncOp):
                for core in cores:
                    self._check_sync(op, core)
            elif isinstance(op, AllocationOp):
                self._check_allocation(op)
            elif isinstance(op, ReinterpretOp):
                self._check_type(op, tile_spec(op.result))
            elif isinstance(op, SectionOp | CoreOp):
                self._check_section(op, cores)
            elif is_structure(op):
                for body in bodies(op):
                    self.check_block(body, cores)
            elif op.regions or not (only_computes(op) or isinstance(op, MUTATORS) or as_exit(op)):
                raise refuse(op, f"the effects of {op.name} are unknown; use tile, vf, system, pipe, arith and scf ops")

    def _check_section(self, op: SectionOp | CoreOp, cores: tuple[Core, ...]) -> None:
        if op.core not in self._kind.cores:
            raise refuse(op, f"a {self._kind} kernel has no {op.core} core; drop the section or the stated kind")
        if op.core in cores:
            self.check_block(op.body.block, (op.core,))
        else:
            warn("invalid", f"no core runs a {op.core} section inside a {cores[0]} one; move it out", source_of(op))

    def _check_instruction(self, op: Instruction, cores: tuple[Core, ...]) -> None:
        if (route := op.route()) is not None:
            self._check_route(op, *route)
        check_support(op, self._target)
        able = op.cores()
        for core in cores:
            if core not in able:
                raise refuse(op, f"the {core} core cannot run this {op.name}; put it in a {able[0]} section")
        try:
            op.check_target(self._target)
        except VerifyException as error:
            raise refuse(op, str(error)) from None

    def _check_route(self, op: Instruction, source: Space, destination: Space) -> None:
        if (source, destination) not in self._target.routes:
            reachable = [space for space in Space if (source, space) in self._target.routes]
            fix = f"copy it to {' or '.join(reachable)}" if reachable else "copy from another memory"
            if {(source, Space.DDR), (Space.DDR, destination)} <= self._target.routes:
                fix = "store it to GM, and load it from there"
            cause = f"{self._target.name} has no data path from {source} to {destination} for this {op.name}"
            raise refuse(op, f"{cause}; {fix}")
        if Space.DDR in (source, destination):
            for _, value in op.memory_operands():
                if isinstance(value.type, TileType) and value.type.space is Space.Vec:
                    _check_pitch(op, value.type.data)

    def _check_sync(self, op: pipe.SyncOp, core: Core) -> None:
        target = self._target
        if isinstance(op, pipe.FlagOp):
            _check_ids(op, "event id", [op.event_id], target.event_ids)
            self._check_pair(op, core)
        elif isinstance(op, pipe.MutexOp):
            _check_ids(op, "mutex id", op.mutex_ids, target.mutex_ids, -op.automatic)
        elif isinstance(op, pipe.SignalOp):
            is_unicast = op.sync_mode is pipe.CrossCoreSyncMode.UNICAST_BLOCK
            check_feature(op, Feature.unicast_signals if is_unicast else None, target)
            picks_subblock = core is Core.cube and is_unicast
            banks = target.vector_cores_per_block if picks_subblock else 1
            _check_ids(op, "cross-core event id", [op.event_id], target.signal_ids * banks)
        if isinstance(op, pipe.BarrierOp | pipe.OnePipeOp):
            # The language lets a cube core name MTE3, which it lacks, and either core use bar_v.
            tolerated = (Pipe.MTE3, Pipe.V, Pipe.ALL) if isinstance(op, pipe.BarrierOp) else (Pipe.MTE3,)
            if op.pipe not in (*target.pipes(core), *tolerated):
                raise refuse(op, f"the {core} core has no {op.pipe} pipe; put this in a {_other(core)} section")

    def _check_pair(self, op: pipe.FlagOp, core: Core) -> None:
        pair, pairs = (op.set_pipe, op.wait_pipe), self._target.flag_pairs
        if pair in pairs[core]:
            return
        waiters = [waiter for waiter in Pipe if (op.set_pipe, waiter) in pairs[core]]
        if pair in pairs[_other(core)]:
            fix = f"put it in a {_other(core)} section"
        elif op.set_pipe is op.wait_pipe or Pipe.ALL in pair:
            fix = "name two different pipes, or use a barrier"
        elif waiters:
            fix = f"{op.set_pipe} can signal {', '.join(waiters)}"
        else:
            fix = f"use two of its pipes: {', '.join(self._target.pipes(core))}"
        raise _bad_id(op, f"the {core} core has no flag {op.set_pipe} -> {op.wait_pipe}; {fix}")

    def _check_type(self, op: Operation, spec: TileSpec) -> None:
        if (memory := self._target.memories.get(spec.space)) is None:
            raise refuse(op, f"{self._target.name} has no {spec.space} memory; use another memory or architecture")
        layouts = _legal_layouts(spec, memory.default_layout)
        if spec.layout not in layouts and (spec.layout.is_fractal or spec not in self._filled_from_acc()):
            raise refuse(op, f"a {spec.dtype} tile in {spec.space} cannot be {spec.layout}; use {' or '.join(layouts)}")

    def _check_allocation(self, op: AllocationOp) -> None:
        spec, size = tile_spec(op.result), op.slot_bytes()
        self._check_type(op, spec)
        memory = self._target.memories[spec.space]
        place = f"{spec.space} ({memory.title})"
        if size > memory.capacity:
            raise refuse(op, f"the tile needs {size} bytes, but {place} holds {memory.capacity}; shrink it")
        for address in op.slot_addresses() or ():
            if address < 0:
                raise refuse(op, f"address {address} is negative; count bytes from the start of {place}")
            if address % memory.alignment:
                cause = f"address {address:#x} is not aligned to the {memory.alignment} bytes of {place}"
                raise refuse(op, f"{cause}; use {round_up(address, memory.alignment):#x}")
            if address + size > memory.capacity:
                cause = f"the tile at {address:#x} ends at byte {address + size}, but {place} holds {memory.capacity}"
                raise refuse(op, f"{cause}; lower its address or shrink it")
        if isinstance(op, MakeGroupOp):
            _check_ids(op, "mutex id", [each for ids in op.mutex_ids for each in ids], self._target.mutex_ids)


def _other(core: Core) -> Core:
    return Core.vector if core is Core.cube else Core.cube


def _check_pitch(op: Instruction, spec: TileSpec) -> None:
    """Require the lines of a tile that is copied to or from GM to be whole 32-byte blocks, or single elements."""
    if spec.layout.is_fractal:
        return
    line, length = ("row", spec.cols) if spec.layout is Layout.ND else ("column", spec.rows)
    unit = BLOCK_BYTES // spec.dtype.nbytes()
    if length > 1 and length % unit:
        cause = (
            f"a {line} of this {spec.layout} tile has {spec.dtype.nbytes(length)} bytes, no multiple of {BLOCK_BYTES}"
        )
        raise refuse(op, f"{cause}; declare {round_up(length, unit)} elements and set a valid shape")
