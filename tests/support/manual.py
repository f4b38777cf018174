"""Runs the code that the manual shows. `docs/architecture.md` gives the rules for a page's blocks."""

import multiprocessing
import os
import re
import shlex
import sys
import textwrap
from importlib.metadata import entry_points
from typing import NamedTuple

from support.repository import ROOT

FENCE = re.compile(
    r"^(?P<mark> *<!-- not run: .+ -->\n)? *```(?P<language>\w*)\n(?P<text>(?s:.*?))^ *```$", re.MULTILINE
)
_COMMANDS = ("pypto-run", "pypto-opt", "xdsl-opt", "pytest")
_TIMEOUT = 300

# A command takes over its process, so each gets a fork of one that has paid for the imports.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["pypto_ir.embed", "pypto_ir.language", "pypto_ir.passes.lower_kernel", "pypto_ir.tools.optimizer", "pytest"]
)


class Block(NamedTuple):
    line: int
    language: str
    text: str


def blocks_to_run(page):
    for found in FENCE.finditer(page):
        if not found["mark"] and found["language"] != "text":
            yield Block(page.count("\n", 0, found.start()) + 1, found["language"], textwrap.dedent(found["text"]))


def run_page(page, folder):
    """Raises `AssertionError`, with the block's line, for the first block that does not do what the page says."""
    for block in blocks_to_run(page):
        where = f"the block at line {block.line}"
        if block.language == "python":
            named = re.match(r"# (\w+\.py)\n", block.text)
            name = named[1] if named else f"block_{block.line}.py"
            (folder / name).write_text(block.text, encoding="utf-8")
            if not named:
                _check(f"pypto-run {name}", None, folder, where)
        elif block.language == "mlir":
            if named := re.match(r"// (\w+\.mlir)\n", block.text):
                (folder / named[1]).write_text(block.text, encoding="utf-8")
        elif block.language == "sh":
            for command in filter(str.strip, block.text.splitlines()):
                _check(command, None, folder, where)
        else:
            assert block.language == "console", f"{where} is not python, sh, console, mlir or text"
            assert block.text.startswith("$ "), f"{where} does not start with a command"
            for session in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                command, _, shown = session.partition("\n")
                _check(command, shown, folder, where)


def _check(command, shown, folder, where):
    match words := shlex.split(command, comments=True):
        case ["make", target, *_]:
            makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
            assert f"\n{target}:" in makefile, f"{where}: the Makefile has no {target}"
        case ["python", script, *_] if script.startswith("benchmarks/"):
            assert (ROOT / script).is_file(), f"{where}: there is no {script}"
        case [name, *_]:
            assert name in _COMMANDS, f"{where}: {name} cannot run here; mark the block `<!-- not run: why -->`"
            status, output = _run(words, folder)
            report = f"{where}: `{command}` exited with {status} and printed:\n{output}"
            assert status == (1 if ": error: " in (shown or "") else 0), report
            assert shown is None or _matches(shown, output), report


def _matches(shown, output):
    """A line of `...` stands for any lines."""
    lines = (r"(?:.*\n)*?" if line.strip() == "..." else re.escape(line) + r" *\n" for line in shown.splitlines())
    return re.fullmatch("".join(lines) + r"\n*", output + "\n") is not None


def _run(words, folder):
    log = folder / ".output"
    process = _FORKS.Process(target=_become, args=(words, folder, log))
    process.start()
    try:
        process.join(_TIMEOUT)
        status = process.exitcode
    finally:
        process.kill()
    return status, log.read_text(encoding="utf-8").replace(f"{folder.resolve()}{os.sep}", "")


def _become(words, folder, log):
    os.chdir(folder)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(descriptor, stream.fileno())
        stream.reconfigure(line_buffering=True)  # interleaved as on a terminal
    sys.argv = words
    (command,) = entry_points(group="console_scripts", name=words[0])
    sys.exit(command.load()())
