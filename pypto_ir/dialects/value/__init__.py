"""The `value` dialect: tiles as SSA values, and the tasks that run kernels."""

from functools import cache

from xdsl.ir import Attribute, Dialect

from pypto_ir.dialects.declaration import declared_ops, enum_attributes
from pypto_ir.dialects.value import compute, data, tasks, types


@cache
def dialect() -> Dialect:
    ops = declared_ops(data, compute, tasks)
    kinds: list[type[Attribute]] = [types.ValueType, types.ViewType, types.TaskType, types.ArrayType]
    return Dialect("value", [tasks.GraphOp, *ops], [*kinds, *enum_attributes("value", ops)])
