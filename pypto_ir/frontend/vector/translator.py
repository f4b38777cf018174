"""The rules of a vector function's body.

A name is a mutable register. It is bound to a `Register`, which is the key of a hidden variable that holds the
register's present SSA value. So aliases share one variable, and loops and branches merge it like any other.
"""

from __future__ import annotations

import ast
import difflib
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from pypto_ir.dialects.system.scalars import CoreIdOp
from pypto_ir.dialects.types import TileType, tile_spec
from pypto_ir.dialects.vf.function import parameter_type
from pypto_ir.dialects.vf.memory import AddPointerOp
from pypto_ir.dialects.vf.modes import MergeMode
from pypto_ir.dialects.vf.moves import BitCastOp
from pypto_ir.dialects.vf.registers import MaskType, RegisterType
from pypto_ir.frontend import merging, scalars
from pypto_ir.frontend.binding import call_declared, create, spellings
from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.context import name_value, usable
from pypto_ir.frontend.pro.registry import builtins, known_names
from pypto_ir.frontend.pro.storage import has_type
from pypto_ir.frontend.pro.structs import Array, Struct, StructArray
from pypto_ir.frontend.pro.translator import ProTranslator
from pypto_ir.frontend.values import Call, Compound, Record, Refusal, Scalar, Value, describe, is_constant
from pypto_ir.target import DType, Space


class Register(Compound):
    """A register or a mask register. `form` is the call that declared it, and its first name."""

    NOUN = "register"


class Pointer(Compound):
    """A tile, or a place in one. `form` is the tile's shape and dtype, and the one part is a `!vf.ptr`."""

    NOUN = "tile"

    def attribute(self, name: str) -> Value:
        if name not in ("shape", "dtype"):
            raise Refusal(f"a tile has no `{name}` in a vector function; use it in the kernel")
        return self.form[name == "dtype"]


class VectorTranslator(ProTranslator):
    # An op can read a register that the source only assigns, as merging does.
    DROPS_DEAD_NAMES = False

    def __init__(self, kernel: ProTranslator) -> None:
        super().__init__(Builder(Block()), constants=kernel.constants, target=kernel.target, symbols=kernel.symbols)
        self.depth, self.fallback_scopes = kernel.depth, kernel.fallback_scopes
        self.inputs: dict[SSAValue, SSAValue] = {}
        """The call's operands, each with the argument that it becomes."""
        self._kernel = kernel
        self._assigning: tuple[ast.Call, ast.expr] | None = None

    # What comes from the kernel

    def imported(self, value: Value) -> Value:
        """A value of the kernel, as the function sees it. Constants stay so, and specialise the function."""
        if isinstance(value, tuple) and not is_constant(value):
            return tuple(map(self.imported, value))
        if isinstance(value, Record):
            return Record(value.form, self.imported(value.parts))
        if isinstance(value, Scalar):
            if value.known is not None:
                return scalars.convert(self.builder, value.known, value.dtype)
            return Scalar(self._argument(value.ssa), value.dtype)
        if has_type(value, TileType):
            spec = tile_spec(value)
            if spec.space is not Space.Vec:
                raise Refusal(f"a vector function cannot reach a tile in {spec.space}; pass a tile in Vec")
            return Pointer((spec.shape, spec.dtype), (self._argument(value),))
        if isinstance(value, tuple):
            return tuple(map(self.imported, value)) if type(value) is tuple else value
        if is_constant(value) or isinstance(value, Struct | Array | StructArray):
            return value
        raise Refusal(f"a vector function cannot take {describe(value)}; pass tiles in Vec, scalars and constants")

    def _argument(self, value: SSAValue) -> SSAValue:
        if value not in self.inputs:
            self.inputs[value] = self.builder.entry.insert_arg(parameter_type(value), len(self.inputs))
        return self.inputs[value]

    def attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, Struct):
            return self.imported(self._kernel.attribute(value, name))
        if isinstance(value, Pointer) and name == "valid_shape":
            for tile, argument in self.inputs.items():
                if argument is value.parts[0]:
                    return self.imported(self._kernel.attribute(tile, name))
        return super().attribute(value, name)

    def subscript(self, value: Value, index: Value) -> Value:
        if isinstance(value, Pointer):
            raise Refusal("a tile cannot be indexed in a vector function; use vf.load_align on `tile + offset`")
        if isinstance(value, Array | StructArray) and isinstance(index, int):
            return self.imported(self._kernel.subscript(value, index))
        if isinstance(value, Array):
            return super().subscript(tuple(self.subscript(value, place) for place in range(value.form[1])), index)
        if isinstance(value, StructArray):
            raise Refusal("a vector function cannot index a struct array at run time; pass it the element")
        return super().subscript(value, index)

    def store_attribute(self, owner: Value, name: str, value: Value) -> None:
        raise Refusal(f"a vector function cannot change {describe(owner)}; do that in the kernel")

    def store_subscript(self, container: Value, index: Value, value: Value) -> None:
        raise Refusal(f"a vector function cannot assign an element of {describe(container)}; use vf.store_align")

    # Pointers

    def binary(self, kind: object, left: Value, right: Value) -> Value:
        if kind is ast.Add and isinstance(right, Pointer):
            left, right = right, left
        if kind in (ast.Add, ast.Sub) and isinstance(left, Pointer):
            return self.advanced(left, right if kind is ast.Add else self.binary(kind, 0, right))
        return super().binary(kind, left, right)

    def advanced(self, pointer: Pointer, elements: Value) -> Pointer:
        offset = scalars.to_index(self.builder, elements)
        if offset == 0:
            return pointer
        return Pointer(pointer.form, (create(self.builder, AddPointerOp, pointer.parts[0], offset).result,))

    # Registers

    def contents(self, value: Value) -> Value:
        """What an op takes for an argument: a register's present value, or else the argument itself."""
        if not isinstance(value, Register):
            return value
        return usable(self.env[value.form], f"`{value.form[1]}`")

    def targets(self, call: Call) -> Sequence[Value]:
        """What the names that receive this call's results hold now; None for one that is not a register yet."""
        if self._assigning is None or self._assigning[0] is not call.node:
            return [None]
        target = self._assigning[1]
        names = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        held = [self.env.get(self._register(name.id).form) if isinstance(name, ast.Name) else None for name in names]
        return [value if isinstance(value, SSAValue) else None for value in held] or [None]

    def _register(self, name: str) -> Register:
        bound = self.env.get(name)
        return bound if isinstance(bound, Register) else Register((self.frame.caller, name), ())

    def assign_call(self, target: ast.expr, node: ast.Call) -> None:
        self.at(node)
        callee, call = self.callee(node.func), self.arguments(node)
        self._assigning = node, target
        self.assign(target, self.call(callee, call))

    def assign(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Name) or not has_type(value, RegisterType, MaskType):
            super().assign(target, value)
            return
        register = self._register(target.id)
        old = self.env.get(register.form)
        if isinstance(old, SSAValue) and old.type != value.type:
            if MaskType() in (old.type, value.type):
                raise Refusal(f"`{target.id}` holds {describe(old)}, not {describe(value)}; use another name")
            value = self._retyped(value, old.type)
        name_value(value, target.id)
        self.env[register.form] = value
        self.bind(target.id, register)

    def _retyped(self, value: SSAValue, kind: Any) -> SSAValue:
        return value if value.type == kind else create(self.builder, BitCastOp, value, kind.data).result

    def bind(self, key: Any, value: Value) -> None:
        if isinstance(key, str) and isinstance(value, Pointer):
            name_value(value.parts[0], key)
        super().bind(key, value)

    # Calls

    def call_named(self, name: str, call: Call) -> Value:
        if not name.startswith("vf."):
            if name in builtins() or name not in spellings():
                return super().call_named(name, call)
            if issubclass(spellings()[name][0].op, CoreIdOp):
                return self.imported(self._kernel.call_named(name, call))
            raise Refusal(f"`pl.{name}` cannot run in a vector function; move it to the kernel, or use a vf op")
        keywords = {key: self.contents(value) for key, value in call.kwargs.items() if value is not None}
        call = Call(call.node, tuple(map(self.contents, call.args)), keywords)
        if name in builtins():
            return builtins()[name].translate_call(self, call)
        if name not in spellings():
            supported = [known for known in known_names() if known.startswith("vf.")]
            close = ", ".join(difflib.get_close_matches(name, supported, 3, cutoff=0))
            raise Refusal(f"`{name}` is not supported; the nearest register ops are {close}")
        return self._register_op(name, call)

    def _register_op(self, name: str, call: Call) -> Value:
        """Any op takes `dtype=`, which gives its register a dtype without converting anything."""
        params = {param.name: param for param in spellings()[name][0].op.PARAMS}
        keywords, (old, *_) = dict(call.kwargs), self.targets(call)
        dtype = None if "dtype" in params else keywords.pop("dtype", None)
        given = (*call.args, *keywords.values())
        registers = [value for value in given if has_type(value, RegisterType)]
        stated = next((value for value in given if isinstance(value, DType)), None)
        if name == "vf.full" and stated is None and not registers and call.args:
            stated = keywords["dtype"] = _dtype_to_fill(call.args[0], old)
        if "target" in params and (params["target"].required or any(it is MergeMode.MERGING for it in given)):
            kind = RegisterType(stated) if stated else registers[0].type if registers else RegisterType(DType.FP32)
            keywords["target"] = self._retyped(old, kind) if has_type(old, RegisterType) else self._undefined(kind)
        result = call_declared(self.builder, name, call._replace(kwargs=keywords))
        if dtype is None or not has_type(result, RegisterType):
            return result
        return call_declared(self.builder, "vf.bit_cast", Call(call.node, (result, dtype), {}))

    def _undefined(self, kind: Any) -> SSAValue:
        return merging.fill(self.builder, merging.Slot(kind), None)


def _dtype_to_fill(scalar: Value, old: Value) -> DType | None:
    if has_type(old, RegisterType):
        dtype: DType = old.type.data
        return dtype
    return DType.FP32 if scalars.is_number(scalar) and scalars.is_float(scalars.dtype_of(scalar)) else None
