"""No modules import each other in a cycle, even under `TYPE_CHECKING` or inside a function."""

from graphlib import CycleError, TopologicalSorter

import grimp


def import_cycle(package):
    """Return the modules of one cycle, each importing the next, or [] if there is none."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_the_package_has_no_import_cycle():
    cycle = import_cycle("pypto_ir")
    assert not cycle, " -> ".join(cycle)


def test_deferred_imports_count(tmp_path, monkeypatch):
    package = tmp_path / "tangled"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "first.py").write_text(
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import tangled.second\n"
    )
    (package / "second.py").write_text("def later():\n    import tangled.first\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(import_cycle("tangled")) == {"tangled.first", "tangled.second"}
