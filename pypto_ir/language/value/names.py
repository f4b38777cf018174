"""The ops of `pl` and `pld`, and their namespaces, from the front end's tables."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pypto_ir.diagnostics.misuse import MissingNameError
from pypto_ir.frontend.value import graphs  # noqa: F401  (it fills the tables)
from pypto_ir.frontend.value.vocabulary import ANYWHERE, CONTROL, HOST, INCORE
from pypto_ir.frontend.values import Intrinsic

_HAND_WRITTEN_FIFO = ("tpush", "tpop", "tfree", "reserve_buffer", "import_peer_buffer", "aic_init", "aiv_init")


@dataclass(frozen=True, eq=False)
class Namespace:
    title: str
    prefix: str = ""
    """The prefix of this namespace's ops in the front end's tables."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    members: Mapping[str, Any] = field(default_factory=dict)
    """The names in it that are not ops."""

    def __dir__(self) -> list[str]:
        names = (name.rpartition(".") for name in (*ANYWHERE, *CONTROL, *HOST, *INCORE))
        return sorted({*self.aliases, *self.members, *(word for path, dot, word in names if path + dot == self.prefix)})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self.members:
            return self.members[name]
        full = self.prefix + self.aliases.get(name, name)
        if any(full in table for table in (ANYWHERE, CONTROL, HOST, INCORE)):
            return Intrinsic(full)
        close = difflib.get_close_matches(name, dir(self), 1, cutoff=0.8)
        fix = f"did you mean `{close[0]}`?" if close else f"`dir({self.title})` lists what is"
        if name.startswith(_HAND_WRITTEN_FIFO):
            fix = "put the cube and the vector work in one scope, and the compiler hands the tiles over"
        raise MissingNameError(f"`{self.title}.{name}` is not supported; {fix}")
