"""The documentation checker, on pages of our own."""

import subprocess
import sys

from support.repository import ROOT

FILL = """\
Some prose.

```python
VALUE = 7

@pl.jit
def fill(out: pl.Tensor[[pl.STATIC], pl.DT_INT32]):
    with pl.section_vector():
        out[0] = VALUE
```

```python
import numpy as np

if __name__ == "__main__":
    out = np.zeros(2, np.int32)
    fill(out)
    assert out[0] == {expected}, "wrong value"
```
"""
PARTS = """\
```python
def helper(x):
    ...

@pl.jit
def elided(x: pl.Ptr[pl.DT_INT32]):
    helper(x)

@pl.jit
def needs_more(x: pl.Ptr[pl.DT_INT32]):
    pl.make_tensor(x, [SIZE])

@pl.jit
def wrong(n: pl.DT_INT64):
    assert n
```

```python
@pl.jit
def sketch(...):
```

```python
pl.add(a, b, c)
```
"""


def check(*arguments):
    command = [sys.executable, "-m", "devtools.conformance", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", timeout=300)


def test_each_kernel_and_script_gets_a_verdict(tmp_path):
    pages = {
        "a_good": FILL.format(expected=7),
        "b_bad": FILL.format(expected=8),
        "c_parts": PARTS,
        "d_endless": "```python\nimport time\ndef test_it():\n    time.sleep(100)\n```\n",
    }
    for name, text in pages.items():
        (tmp_path / f"{name}.md").write_text(text)
    done = check(tmp_path, "--skip", "endless")
    assert done.returncode == 1
    assert [line.partition(";")[0] for line in done.stdout.splitlines()] == [
        "a_good.md:7: kernel fill: ok",
        "a_good.md:13: script: ok",
        "b_bad.md:7: kernel fill: ok",
        "b_bad.md:13: script: FAILED: AssertionError: wrong value",
        "c_parts.md:6: kernel elided: fragment: it leaves out code with `...`",
        "c_parts.md:10: kernel needs_more: fragment: the page does not define `SIZE`",
        "c_parts.md:14: kernel wrong: FAILED: line 15: invalid: `assert` is not supported in a kernel",
        "c_parts.md:19: kernel: fragment: it is not valid Python",
        "c_parts.md:24: code: fragment: it holds no kernel and no script",
        "kernels: 2 compile, 1 fail, 3 fragments",
        "scripts: 1 pass, 1 fail, 0 fragments",
        "other blocks: 1 fragments",
        "pages: 3 read, 0 unfinished",
    ]
    done = check(tmp_path, "--only", "endless", "--timeout", 1)
    assert done.returncode == 1 and "page: FAILED: it took over 1 s" in done.stdout


def test_a_folder_without_pages_is_wrong_usage(tmp_path):
    done = check(tmp_path / "missing")
    assert done.returncode == 2 and "no Markdown page" in done.stderr
