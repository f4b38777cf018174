"""The `vf` dialect: vector functions over 256-byte registers."""

from functools import cache

from xdsl.ir import Dialect


@cache
def dialect() -> Dialect:
    return Dialect("vf", [], [])
