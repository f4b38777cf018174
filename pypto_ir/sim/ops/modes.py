"""Semantics of `dialects.system.modes`."""

from pypto_ir.dialects.system import modes as ops
from pypto_ir.dialects.system.modes import SaturationFlagMode
from pypto_ir.sim.registers import (
    ARITHMETIC_SATURATES,
    CTRL_AT_LAUNCH,
    FLOATS_OVERFLOW,
    FP8_KEEPS_NAN,
    INTEGERS_WRAP,
)
from pypto_ir.sim.semantics import Fault, Machine, implements

_SATURATION = {
    SaturationFlagMode.FLOAT: (FLOATS_OVERFLOW, 0),
    SaturationFlagMode.FLOAT8: (FP8_KEEPS_NAN, 0),
    SaturationFlagMode.INT: (ARITHMETIC_SATURATES, 1),
    SaturationFlagMode.CAST: (INTEGERS_WRAP, 0),
}
"""Each kind's bit, and the value that turns it on."""
_NOT_SIMULATED = {
    0b111 << 6: "atomic stores through CTRL are not supported; pass atomic= to the store",
    1 << 45: "multiplying fp8 as hf8 through CTRL is not supported; use hf8 tiles",
    1 << ARITHMETIC_SATURATES: "saturating integer arithmetic is not supported; compute in a wider dtype and clamp",
}


@implements(ops.SetVecMaskOp)
def set_vec_mask(machine: Machine, op: ops.SetVecMaskOp, high: int, low: int) -> None:
    machine.registers.mask_words = high % 2**64 << 64 | low % 2**64
    machine.spend(machine.target.costs.issue)


@implements(ops.SetMaskModeOp)
def set_mask_mode(machine: Machine, op: ops.SetMaskModeOp) -> None:
    machine.registers.mask_counts = op.counts
    machine.spend(machine.target.costs.issue)


@implements(ops.GetArOp)
def get_ar(machine: Machine, op: ops.GetArOp) -> int:
    return machine.registers.ar


def _get_bits(machine: Machine, first: int, last: int) -> int:
    return machine.registers.control % (2 << last) >> first


def _set_bits(machine: Machine, first: int, last: int, value: int) -> None:
    field = (2 << last) - (1 << first)
    control = _get_bits(machine, 0, 63) & ~field | value << first & field
    for bits, message in _NOT_SIMULATED.items():
        if control & bits:
            raise Fault("invalid", message)
    machine.registers.write_control(control, machine.order)


@implements(ops.GetCtrlOp)
def get_ctrl(machine: Machine, op: ops.GetCtrlOp) -> int:
    return _get_bits(machine, op.start_bit, op.end_bit)


@implements(ops.SetCtrlOp)
def set_ctrl(machine: Machine, op: ops.SetCtrlOp, value: int) -> None:
    _set_bits(machine, op.start_bit, op.end_bit, value)


@implements(ops.ResetCtrlOp)
def reset_ctrl(machine: Machine, op: ops.ResetCtrlOp) -> None:
    _set_bits(machine, op.start_bit, op.end_bit, CTRL_AT_LAUNCH >> op.start_bit)


@implements(ops.GetSaturationOp)
def get_saturation(machine: Machine, op: ops.GetSaturationOp) -> bool:
    bit, on = _SATURATION[op.mode]
    return _get_bits(machine, bit, bit) == on


@implements(ops.SetSaturationOp)
def set_saturation(machine: Machine, op: ops.SetSaturationOp, enable: int) -> None:
    bit, on = _SATURATION[op.mode]
    _set_bits(machine, bit, bit, on if enable else 1 - on)
