"""Writes the references of the ops and the passes: `python -m devtools.reference docs`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from devtools.reference import ops, passes
from pypto_ir.diagnostics import KernelError
from pypto_ir.diagnostics.files import file_error, write_output


def pages() -> dict[str, str]:
    """Return the text of each page, by its path in the manual."""
    return {"passes.md": passes.reference(), **{f"ops/{name}": text for name, text in ops.pages().items()}}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m devtools.reference", description="Write the references.")
    parser.add_argument("folder", type=Path, help="the manual's folder, which gets passes.md and ops/")
    folder = parser.parse_args(arguments).folder
    try:
        try:
            (folder / "ops").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise file_error("create", str(folder), error) from None
        for name, text in pages().items():
            write_output(str(folder / name), text.encode())
    except KernelError as error:
        print(error, file=sys.stderr)
        return 1
    return 0
