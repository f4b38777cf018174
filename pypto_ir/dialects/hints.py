"""Encodes variable names as SSA value names, which MLIR limits to ASCII: `块` becomes `%$5757$`."""

import re

_ESCAPED = re.compile(r"\$([0-9a-f]{2,5})\$")


def to_hint(name: str) -> str:
    return name if name.isascii() else "".join(it if it.isascii() else f"${ord(it):x}$" for it in name)


def from_hint(hint: str) -> str:
    return _ESCAPED.sub(_letter, hint) if "$" in hint else hint


def _letter(escape: re.Match[str]) -> str:
    letter = chr(int(escape[1], 16))
    return letter if f"_{letter}".isidentifier() else escape[0]
