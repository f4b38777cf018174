"""Object code on disk, in the user's cache folder. A folder that cannot be written only costs time."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_MOST_FILES = 4096
_DIGEST_BYTES = 32


def cache_folder() -> Path:
    if chosen := os.environ.get("PYPTO_IR_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pypto-ir")


@cache
def source_digest(*folders: str) -> str:
    """Return a hash of the modules in these folders of the simulator, which generate some code."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted((Path(__file__).parents[1] / folder).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _path(key: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.o"


def load(key: str) -> bytes | None:
    """Return the code that was stored under `key`, unless it is missing or damaged."""
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    code = stored[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == stored[:_DIGEST_BYTES] else None


def store(key: str, code: bytes) -> None:
    """Write the file under another name first, so that other processes see all of it or nothing."""
    path = _path(key)
    partial = path.with_suffix(f".{os.urandom(8).hex()}.o")
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _prune(path.parent)
        partial.write_bytes(hashlib.sha256(code).digest() + code)
        partial.replace(path)


@cache
def _prune(folder: Path) -> None:
    """Drop the older half of a full cache, at most once in a process."""
    files = list(folder.glob(f"{'[0-9a-f]' * 40}*.o"))
    if len(files) > _MOST_FILES:
        for path in sorted(files, key=os.path.getmtime)[: len(files) // 2]:
            path.unlink(missing_ok=True)
