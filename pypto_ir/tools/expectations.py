"""`--verify-diagnostics`: compare findings with the `expected-error` comments of the input, as `mlir-opt` does."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypto_ir.diagnostics import Finding, SourceLocation, invalid

_KEYWORD = r"expected-(error|warning|remark|note)"
_DIRECTIVE = re.compile(_KEYWORD + r"(-re)? *(?:@([+-][0-9]{1,9}|above|below|unknown))? *\{\{(.*)\}\}\s*$")


class _Expectation(NamedTuple):
    severity: str
    line: int | None
    """The line of the expected diagnostic, or None if it is not on a line of the input."""
    pattern: re.Pattern[str]
    text: str
    written_at: SourceLocation


def has_expectations(source: bytes) -> bool:
    """Tell whether the input states an expected diagnostic, even in a malformed way."""
    return re.search(_KEYWORD.encode(), source) is not None


def unmet_expectations(source: bytes, path: str, first_line: int, findings: Sequence[Finding]) -> list[Finding]:
    """Return an error for each finding that `source` does not expect, and for each expectation that none meets."""
    expected = list(_expectations(source, path, first_line))
    unmet, errors = set(expected), []

    def meet(severity: str, place: SourceLocation | None, message: str) -> bool:
        line = place.line if place and place.line and _same_file(place.file, path) else None
        met = [it for it in expected if (it.severity, it.line) == (severity, line) and it.pattern.search(message)]
        # A finding matches at most one expectation, which may be one that is already matched.
        unmet.discard(next((it for it in met if it in unmet), None))
        return bool(met)

    for finding in findings:
        if not meet(finding.severity, next(iter(finding.locations), None), finding.headline()):
            message = f"unexpected {finding.severity}: {finding.headline()}"
            errors.append(Finding("invalid", "error", message, finding.locations))
        for place in finding.locations:
            meet("note", place, place.note)
            for caller in place.callers:
                meet("note", caller, "called from")
    for it in expected:
        if it in unmet:
            message = f'expected {it.severity} "{it.text}" was not produced'
            errors.append(Finding("invalid", "error", message, (it.written_at,)))
    return errors


def _same_file(located: str, path: str) -> bool:
    """Tell whether a location names `path`. Locations hold UTF-8 text, whatever the locale."""
    first, second = (os.path.abspath(it).encode(errors="surrogateescape") for it in (located, path))
    return first.decode(errors="replace") == second.decode(errors="replace")


def _expectations(source: bytes, path: str, first_line: int) -> Iterator[_Expectation]:
    lines = (line.decode(errors="replace") for line in source.splitlines())
    matches = {number: match for number, line in enumerate(lines, first_line) if (match := _DIRECTIVE.search(line))}
    for number, match in matches.items():
        severity, is_regex, offset, text = match.groups()
        here, line = SourceLocation(path, number), number
        if offset in ("above", "below"):
            while line in matches:
                line += 1 if offset == "below" else -1
        elif offset not in (None, "unknown"):
            line += int(offset)
        pattern = _pattern(text, here) if is_regex else re.compile(re.escape(text))
        yield _Expectation(severity, None if offset == "unknown" else line, pattern, text, here)


def _pattern(text: str, here: SourceLocation) -> re.Pattern[str]:
    """Compile the text of a `-re` directive, in which only what an inner `{{ }}` holds is a regular expression."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    if "{{" in parts[-1]:
        raise invalid("this regular expression is not closed; add `}}`", here)
    try:
        return re.compile("".join(f"(?:{it})" if place % 2 else re.escape(it) for place, it in enumerate(parts)))
    except re.error as error:
        raise invalid(f"this regular expression is not valid: {error.msg}; correct it", here) from None
