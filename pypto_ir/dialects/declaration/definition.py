"""An op's IRDL definition. It is made on first use, since a kernel has a few of the hundreds of ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import IndexType
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)

from pypto_ir.dialects.declaration.parameters import IndexParam, OperandParam, Param


class _Pending:
    """Holds the place of an attribute that IRDL will generate."""

    def __init__(self, name: str, generate: Callable[[], None]) -> None:
        self._name, self._generate = name, generate

    def __get__(self, op: object, owner: type) -> Any:
        self._generate()
        return getattr(owner if op is None else op, self._name)


def define_lazily(cls: type[IRDLOperation], params: Sequence[Param]) -> None:
    """Give `cls` the accessors, traits and definition that `irdl_op_definition` would."""
    fields = _fields(params)
    if traits := getattr(cls, "traits", None):
        fields["traits"] = traits
    names = {*fields, "traits", "get_irdl_definition"}

    def generate() -> None:
        # IRDL rejects class attributes that it does not know, so it is shown a stand-in with only its own fields.
        stand_in: type[IRDLOperation] = type(cls.__name__, (IRDLOperation,), {"name": cls.name, **fields})
        generated = irdl_op_definition(stand_in)
        for name in names:
            setattr(cls, name, vars(generated)[name])

    for name in names:
        setattr(cls, name, _Pending(name, generate))


def _fields(params: Sequence[Param]) -> dict[str, Any]:
    fields: dict[str, Any] = {"all_results": var_result_def()}
    variable_segments = 0
    for param in params:
        if isinstance(param, OperandParam):
            define = var_operand_def if param.variadic else operand_def if param.required else opt_operand_def
            fields[param.name] = define()
            variable_segments += not param.required
            continue
        fields[f"{param.name}_attr"] = (prop_def if param.required else opt_prop_def)(prop_name=param.name)
        if isinstance(param, IndexParam):
            fields[param.operand_name] = var_operand_def(IndexType)
            variable_segments += 1
    if variable_segments > 1:
        fields["irdl_options"] = (AttrSizedOperandSegments(as_property=True),)
    return fields
