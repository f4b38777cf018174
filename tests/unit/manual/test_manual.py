"""The README and docs/: their code runs and prints what they show, and their links lead somewhere."""

import re
import shutil
from functools import cache

import pytest
from support.manual import FENCE, ROOT, run_page

README = ROOT / "README.md"
WRITTEN = [README, *sorted(ROOT.glob("docs/*.md"))]
ALL = [*WRITTEN, *sorted(ROOT.glob("docs/*/*.md"))]


def each(pages):
    return pytest.mark.parametrize("path", pages, ids=lambda path: str(path.relative_to(ROOT)))


def prose(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


def links(text):
    targets = re.findall(r"\]\((.*?)\)", re.sub(r"`[^`\n]*`", "", text))
    return [target for target in targets if "://" not in target]


@cache
def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(WRITTEN)
def test_the_code_does_what_the_page_says(path, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run_page(path.read_text(encoding="utf-8"), tmp_path)


@each(WRITTEN)
def test_no_code_escapes_the_test_by_being_indented(path):
    assert not re.findall(r"\n\n {4}\S.*|```.*", prose(path))


@each(ALL)
def test_links_resolve(path):
    for link in links(prose(path)):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readmes_table_has_every_page():
    rows = "\n".join(line for line in prose(README).splitlines() if line.startswith("|"))
    listed = {ROOT / link for link in links(rows)}
    assert not {*WRITTEN[1:], *ROOT.glob("docs/*/README.md")} - listed


HELLO = "```python\n# hello.py\nprint('one')\nprint('two')\n```\n"


@pytest.mark.parametrize(
    "page",
    [
        "```python\nassert False\n```",
        "```sh\npypto-run absent.py\n```",
        "```sh\nmake absent\n```",
        "```sh\npython benchmarks/absent.py\n```",
        "```sh\nls\n```",
        "```\npypto-run --version\n```",
        HELLO + "```console\n$ pypto-run hello.py\none\n```",
        HELLO + "```console\n$ pypto-run hello.py\n...\nthree\n```",
    ],
)
def test_a_wrong_page_fails(page, tmp_path):
    with pytest.raises(AssertionError, match="the block at line"):
        run_page(page, tmp_path)
