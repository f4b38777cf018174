"""Exporters: xDSL targets that write a kernel in another language."""

from collections.abc import Callable

from xdsl.utils.target import Target


def get_all_targets() -> dict[str, Callable[[], type[Target]]]:
    """Each exporter by its name, loaded on first use."""

    def pto_isa() -> type[Target]:
        from pypto_ir.emit.pto_isa import PtoIsaTarget

        return PtoIsaTarget

    return {"pto-isa": pto_isa}
