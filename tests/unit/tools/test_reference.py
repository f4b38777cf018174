"""The generated references of the ops and the passes."""

import dataclasses
import re

import pytest
from support.repository import DOCS

from devtools import reference
from pypto_ir.dialects import get_all_dialects
from pypto_ir.frontend.pro.registry import known_names
from pypto_ir.passes import get_all_passes


@pytest.fixture(scope="module")
def pages():
    return reference.pages()


def test_the_pages_are_current(pages):
    paths = [DOCS / "passes.md", *DOCS.glob("ops/*.md")]
    written = {path.relative_to(DOCS).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    stale = sorted(name for name in {*pages, *written} if pages.get(name) != written.get(name))
    assert not stale, f"the reference is out of date ({', '.join(stale)}); run `make docs` and commit the result"


def test_every_op_and_name_has_an_entry(pages):
    for name, load in get_all_dialects().items():
        assert set(re.findall(r"^### (.*)", pages[f"ops/{name}.md"], re.MULTILINE)) == {
            op.name for op in load().operations
        }
    assert set(re.findall(r"^\| `(?:pl\.)?(.*?)` \|", pages["ops/README.md"], re.MULTILINE)) == set(known_names())


@pytest.mark.parametrize("name", get_all_passes())
def test_each_pass_explains_its_options_and_acts_on_its_sample(pages, name):
    entry = pages["passes.md"].split(f"\n## {name}\n")[1].split("\n## ")[0]
    explained = re.findall(r"^\| `(\w+)` \| .+ \| \w.+ \|$", entry, re.MULTILINE)
    assert explained == [field.name for field in dataclasses.fields(get_all_passes()[name]())]
    before, after = re.findall(r"```\w+\n(.*?)```", entry, re.DOTALL)
    assert before != after
    assert ("error: race" in after) == (name == "verify-sync")


def test_an_entry_states_the_declaration(pages):
    entry = pages["ops/tile.md"].split("### tile.quant\n")[1].split("###")[0]
    assert "pl.quant(out, src, scale, *, mode=QuantMode.SYM, offset=None)" in entry
    assert "Pipe: V." in entry
    assert "| `out` | written | tile (Vec; int8, uint8) |" in entry
    assert "| `QuantMode`: SYM, ASYM | `QuantMode.SYM` |" in entry


def test_the_command_writes_the_pages_or_says_why_not(pages, tmp_path, capsys):
    assert reference.main([str(tmp_path)]) == 0
    assert (tmp_path / "ops" / "tile.md").read_text(encoding="utf-8") == pages["ops/tile.md"]
    assert reference.main([str(tmp_path / "ops" / "tile.md")]) == 1
    assert "tile.md: error: cannot create" in capsys.readouterr().err
