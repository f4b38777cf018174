"""Where Python may still hold code that came from no file. Each text is a guess, for the caller to check."""

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from tokenize import detect_encoding
from types import CodeType, FunctionType

_MAX_BYTES = 64 << 20
_MAX_HISTORY = 10_000


def candidate_texts(function: FunctionType) -> Iterator[str]:
    with suppress(OSError, TypeError, IndexError):  # Python 3.13 keeps what its prompts read
        yield "".join(inspect.findsource(function)[0])
    if function.__code__.co_filename == "<string>":
        for word in sys.orig_argv:
            yield from (word, word.partition("c")[2]) if word.startswith("-") else (word,)
    elif function.__code__.co_filename == "<stdin>":
        yield from _redirected_input()
        yield from _prompt_history(function.__code__)


def _redirected_input() -> Iterator[str]:
    """`python < script.py`. A pipe cannot be read twice."""
    with suppress(OSError, AttributeError, SyntaxError, ValueError):
        data = os.pread(0, min(os.fstat(0).st_size, _MAX_BYTES), 0)
        yield data.decode(detect_encoding(BytesIO(data).readline)[0])


def _prompt_history(code: CodeType) -> Iterator[str]:
    """The statements, newest first, that have a definition on the right line. A prompt counts each one's from 1."""
    if (readline := sys.modules.get("readline")) is None:
        return
    count = readline.get_current_history_length()
    lines = [readline.get_history_item(it + 1) or "" for it in range(max(count - _MAX_HISTORY, 0), count)]
    length = max(end or 0 for _, end, _, _ in code.co_positions())
    for start in reversed(range(len(lines) - length + 1)):
        if lines[start + code.co_firstlineno - 1].lstrip().startswith(("@", f"def {code.co_name}")):
            end = start + length
            while end < len(lines) and lines[end].startswith((" ", "\t", ")", "]", "}")):
                end += 1
            yield "\n".join(lines[start:end]) + "\n"
