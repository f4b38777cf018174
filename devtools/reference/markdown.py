"""The pieces of a generated page."""

import inspect
from collections.abc import Iterable, Sequence

_MARK = "<!-- Written by `make docs` from the declarations. Edit those, not this page. -->"


def page(blocks: Iterable[str]) -> str:
    return "\n\n".join([_MARK, *filter(None, blocks)]) + "\n"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, leaving out its empty columns."""
    body = list(rows)
    kept = [place for place in range(len(head)) if any(row[place] for row in body)]
    lines = [[row[place].replace("|", r"\|") for place in kept] for row in (head, ["---"] * len(head), *body)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if body else ""


def fenced(language: str, lines: Sequence[str]) -> str:
    return "\n".join([f"```{language}", *lines, "```"]) if lines else ""


def docstring(thing: object) -> str:
    return inspect.cleandoc(thing.__doc__ or "")
