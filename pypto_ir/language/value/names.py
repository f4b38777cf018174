"""The ops of `pl` and `pld`, and their namespaces, from the front end's tables."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field

from pypto_ir.diagnostics.misuse import MissingNameError
from pypto_ir.frontend.value import tensors  # noqa: F401  (it fills the tables)
from pypto_ir.frontend.value.vocabulary import ANYWHERE, CONTROL, HOST, INCORE
from pypto_ir.frontend.values import Intrinsic

_IR_BUILDING = ("program", "function", "FunctionType")


@dataclass(frozen=True)
class Namespace:
    title: str
    prefix: str = ""
    """The prefix of this namespace's ops in the front end's tables."""
    aliases: Mapping[str, str] = field(default_factory=dict)

    def __dir__(self) -> list[str]:
        names = (name.rpartition(".") for name in (*ANYWHERE, *CONTROL, *HOST, *INCORE))
        return sorted({*self.aliases, *(word for path, dot, word in names if path + dot == self.prefix)})

    def __getattr__(self, name: str) -> Intrinsic:
        if name.startswith("_"):
            raise AttributeError(name)
        full = self.prefix + self.aliases.get(name, name)
        if any(full in table for table in (ANYWHERE, CONTROL, HOST, INCORE)):
            return Intrinsic(full)
        close = difflib.get_close_matches(name, dir(self), 1, cutoff=0.8)
        fix = f"did you mean `{close[0]}`?" if close else f"`dir({self.title})` lists what is"
        fix = "use @pl.jit and @pl.jit.incore" if name in _IR_BUILDING else fix
        raise MissingNameError(f"`{self.title}.{name}` is not supported; {fix}")
