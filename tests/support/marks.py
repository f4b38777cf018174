"""A comment `# @name` or `// @name` names its line, so that a test can say where a finding should point."""

import re


def marks_of(text):
    """Return the name of each marked line, by its number."""
    lines = enumerate(text.split("\n"), 1)
    return {number: mark[1] for number, line in lines if (mark := re.search(r"(?:#|//) @(\w+)", line))}


def describe(finding, marks):
    """Summarise a finding as in "race load store", its lines sorted. An unnamed line takes its caller's name."""

    def name(place):
        return next((marks[it.line] for it in (place, *place.callers) if it.line in marks), "?")

    return " ".join([finding.kind, *sorted(map(name, finding.locations))])
