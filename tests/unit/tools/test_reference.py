"""The generated op reference."""

import re
from pathlib import Path

import pytest

from pypto_ir.dialects import get_all_dialects
from pypto_ir.frontend.pro.registry import known_names
from pypto_ir.tools import reference

FOLDER = Path(__file__).parents[3] / "docs" / "ops"


@pytest.fixture(scope="module")
def pages():
    return reference.pages()


def test_the_pages_are_current(pages):
    written = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    stale = sorted(name for name in {*pages, *written} if pages.get(name) != written.get(name))
    assert not stale, f"docs/ops is out of date ({', '.join(stale)}); run `make docs` and commit the result"


def test_every_op_and_name_has_an_entry(pages):
    for name, load in get_all_dialects().items():
        assert set(re.findall(r"^### (.*)", pages[f"{name}.md"], re.MULTILINE)) == {op.name for op in load().operations}
    assert set(re.findall(r"^\| `(?:pl\.)?(.*?)` \|", pages["README.md"], re.MULTILINE)) == set(known_names())


def test_links_lead_to_headings(pages):
    anchors = {
        (name, heading.lower().replace(".", "").replace(" ", "-"))
        for name, text in pages.items()
        for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)
    }
    links = {link for text in pages.values() for link in re.findall(r"\]\((\w+\.md)#(.*?)\)", text)}
    assert links and links <= anchors


def test_an_entry_states_the_declaration(pages):
    entry = pages["tile.md"].split("### tile.quant\n")[1].split("###")[0]
    assert "pl.quant(out, src, scale, *, mode=QuantMode.SYM, offset=None)" in entry
    assert "Pipe: V." in entry
    assert "| `out` | written | tile (Vec; int8, uint8) |" in entry
    assert "| `QuantMode`: SYM, ASYM | `QuantMode.SYM` |" in entry


def test_the_command_writes_the_pages_or_says_why_not(pages, tmp_path, capsys):
    assert reference.main([str(tmp_path / "ops")]) == 0
    assert (tmp_path / "ops" / "tile.md").read_text(encoding="utf-8") == pages["tile.md"]
    assert reference.main([str(tmp_path / "ops" / "tile.md")]) == 1
    assert "tile.md: error: cannot create" in capsys.readouterr().err
