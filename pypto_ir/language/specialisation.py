"""Tiling keys and datatypes: the compile-time constants that a launch chooses between its square brackets."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from numbers import Integral
from typing import Any

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError
from pypto_ir.frontend.signature import is_integer
from pypto_ir.target import DType

KEY_BITS = 64
_MAX_SAMPLES = 4

Constants = tuple[tuple[str, int | DType], ...]
"""Names and their values, in the order of declaration, and hashable so that they can select a variant."""


class TilingKeyField:
    """One attribute of a tiling-key class. `bits` holds the position of a value in `values`, not the value."""

    def __init__(self, bits: int, values: Iterable[int]) -> None:
        try:
            self.bits, self.values = bits, tuple(values)
        except TypeError:
            raise KernelTypeError(f"values={values!r} is not a list; list the integers, as in values=[0, 1]") from None

    def __repr__(self) -> str:
        return f"TilingKeyField(bits={self.bits}, values={list(self.values)})"

    def check(self, name: str) -> None:
        if not is_integer(self.bits) or self.bits < 1:
            raise KernelValueError(f"key field `{name}` has bits={self.bits!r}; use a positive integer")
        if not self.values or not all(map(is_integer, self.values)) or len(set(self.values)) < len(self.values):
            raise KernelValueError(f"key field `{name}` has values={list(self.values)}; list distinct integers")
        if (needed := (len(self.values) - 1).bit_length()) > self.bits:
            raise KernelValueError(
                f"key field `{name}` has {len(self.values)} values, too many for bits={self.bits}; use bits={needed}"
            )


class _TilingKey:
    TITLE = "tiling key"

    def __init__(self, schema: Any) -> None:
        if not isinstance(schema, type):
            raise KernelTypeError(f"tiling_key={schema!r} is not a class; pass the class that holds the key's fields")
        attributes = {name: value for base in reversed(schema.__mro__) for name, value in vars(base).items()}
        self.schema = schema
        self.fields = {name: value for name, value in attributes.items() if isinstance(value, TilingKeyField)}
        if not self.fields:
            raise KernelValueError(f"the tiling key `{schema.__name__}` has no fields; give it a TilingKeyField")
        for name, field in self.fields.items():
            field.check(name)
        if (bits := sum(field.bits for field in self.fields.values())) > KEY_BITS:
            raise KernelValueError(f"the fields of `{schema.__name__}` take {bits} bits; narrow them to {KEY_BITS}")
        if "is_valid" in attributes and not callable(getattr(schema, "is_valid", None)):
            raise KernelTypeError(f"`{schema.__name__}.is_valid` cannot be called; make it a method, or remove it")

    def example(self) -> str:
        return repr({name: field.values[0] for name, field in self.fields.items()})

    def samples(self) -> Iterator[dict[str, Any]]:
        for values in product(*(field.values for field in self.fields.values())):
            if not hasattr(self.schema, "is_valid") or self.schema().is_valid(values):
                yield dict(zip(self.fields, values, strict=True))

    def select(self, chosen: Mapping[str, Any]) -> Constants:
        _require_keys(chosen, self.fields, self.TITLE)
        for name, field in self.fields.items():
            if not isinstance(chosen[name], Integral) or chosen[name] not in field.values:
                raise KernelValueError(
                    f"key field `{name}` cannot be {chosen[name]!r}; use one of {list(field.values)}"
                )
        values = tuple(int(chosen[name]) for name in self.fields)
        if hasattr(self.schema, "is_valid") and not self.schema().is_valid(values):
            raise KernelValueError(
                f"`{self.schema.__name__}.is_valid` rejects the tiling key {dict(chosen)}; choose one that it accepts"
            )
        return tuple(zip(self.fields, values, strict=True))


class _Datatypes:
    TITLE = "datatype"

    def __init__(self, names: Any) -> None:
        if not isinstance(names, Mapping) or not all(isinstance(text, str) for text in (*names, *names.values())):
            raise KernelTypeError(f'datatype={names!r} is not valid; map parameters to names, as in {{"x": "x_dtype"}}')
        for name in names.values():
            if not name.isidentifier():
                raise KernelValueError(f"the kernel cannot refer to a datatype named {name!r}; use a Python identifier")
        self.names: dict[str, str] = dict(names)

    def example(self) -> str:
        return "{" + ", ".join(f"{parameter!r}: pl.DT_FP16" for parameter in self.names) + "}"

    def samples(self) -> Iterator[dict[str, Any]]:
        return (dict.fromkeys(self.names, dtype) for dtype in (DType.FP16, DType.FP32))

    def select(self, chosen: Mapping[str, Any]) -> Constants:
        _require_keys(chosen, self.names, self.TITLE)
        constants: dict[str, DType] = {}
        for parameter, name in self.names.items():
            dtype = chosen[parameter]
            if not isinstance(dtype, DType):
                raise KernelValueError(f"the datatype of `{parameter}` cannot be {dtype!r}; use one such as pl.DT_FP16")
            if constants.setdefault(name, dtype) is not dtype:
                raise KernelValueError(
                    f"`{name}` would be both {constants[name]} and {dtype}; give the parameters that share it one dtype"
                )
        return tuple(constants.items())


class Specialisation:
    """The tiling key and the datatypes that `jit(tiling_key=, datatype=)` declared."""

    def __init__(self, kernel: str, parameters: Collection[str], tiling_key: Any, datatype: Any) -> None:
        self._kernel = kernel
        self._parts: list[_TilingKey | _Datatypes] = []
        names: list[str] = []
        if tiling_key is not None:
            self._parts.append(key := _TilingKey(tiling_key))
            names += key.fields
        if datatype is not None and (datatypes := _Datatypes(datatype)).names:
            self._parts.append(datatypes)
            names += dict.fromkeys(datatypes.names.values())
        self.names = names
        for name in names:
            if name in parameters or names.count(name) > 1:
                raise KernelValueError(f"the constant `{name}` is also a parameter or a key field; rename one of them")

    @property
    def needs(self) -> str:
        """Describe the dictionaries that a launch must give, or return "" if it needs none."""
        return " and ".join(f"a {part.TITLE} dict" for part in self._parts)

    def samples(self) -> Iterator[tuple[dict[str, Any], ...]]:
        """Yield some legal choices of tiling key and datatypes."""
        return product(*(islice(part.samples(), _MAX_SAMPLES) for part in self._parts))

    def select(self, choices: Sequence[Any]) -> Constants:
        """Return the constants that the dictionaries after `block_dim` in a launch select."""
        given = [choice for choice in choices if choice is not None]
        if len(given) != len(self._parts) or not all(isinstance(choice, Mapping) for choice in given):
            form = ", ".join(["None", "block_dim", *(part.example() for part in self._parts)])
            raise KernelValueError(
                f"`{self._kernel}` takes {self.needs or 'no tiling key or datatype'} at its launch; "
                f"write {self._kernel}[{form}](...)"
            )
        return tuple(item for part, choice in zip(self._parts, given, strict=True) for item in part.select(choice))


def _require_keys(chosen: Mapping[str, Any], declared: Mapping[str, Any], title: str) -> None:
    if chosen.keys() != declared.keys():
        faults = [f"is missing {name!r}" for name in declared if name not in chosen]
        faults += [f"has the unknown entry {name!r}" for name in chosen if name not in declared]
        raise KernelValueError(f"the {title} dict {' and '.join(faults)}; give exactly {list(declared)}")
