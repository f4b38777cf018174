"""Load a plug-in from a Python file, for `--load-pass-plugin` and `--load-dialect-plugin`."""

from inspect import isabstract

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe

from pypto_ir.diagnostics import SourceLocation, invalid
from pypto_ir.dialects.plugins import universe_of
from pypto_ir.tools.scripts import import_file


def load_plugin(path: str) -> list[Universe]:
    """Import a file. Return the `Universe` objects at its top level, or else one of its dialects and passes."""
    values = vars(import_file(path)).values()
    if universes := [it for it in values if isinstance(it, Universe)]:
        return universes
    dialects = [it for it in values if isinstance(it, Dialect)]
    classes = [it for it in values if isinstance(it, type) and issubclass(it, ModulePass)]
    passes = [it for it in classes if hasattr(it, "name") and not isabstract(it)]
    if not dialects and not passes:
        cause = "this plug-in offers nothing; define a Dialect, a ModulePass or a Universe at its top level"
        raise invalid(cause, SourceLocation(path, 0))
    return [universe_of(dialects, passes)]
