"""A comment `# @name` or `// @name` names its line, so that a test can say where a finding should point."""

import re


def marks_of(text):
    """The names, by line number."""
    lines = enumerate(text.split("\n"), 1)
    return {number: mark[1] for number, line in lines if (mark := re.search(r"(?:#|//) @(\w+)", line))}


def describe(finding, marks):
    """Its kind and the sorted names of its lines, as in "race load store". An unnamed line takes its caller's name."""

    def name(place):
        return next((marks[it.line] for it in (place, *place.callers) if it.line in marks), "?")

    return " ".join([finding.kind, *sorted(map(name, finding.locations))])
