"""Cores that store equal bytes to one place race, unless the bytes are equal whatever the input."""

import pytest
from support.findings import Launch

# `words` and the rows of `out` from 64 on hold zeros, so every core stores the same bytes.
HEAD = "i = pl.get_block_idx()\n"
OWN, COMMON = "pl.load(a, out, [64 + i * 64, 0])\n", "pl.load(a, out, [64, 0])\n"
STORE = "pl.store(out, b, [0, 0]) # @store"
COPY = "pl.relu(b, a)\n"


def found(body, **how):
    launch = Launch(vector=HEAD + body, sync="complete", **{"blocks": 2, **how})
    assert launch.error is None
    return launch.found


@pytest.mark.parametrize(
    "body",
    [
        OWN + COPY + STORE,
        "for row in pl.range(64 + i * 64, 65 + i * 64):\n    pl.load(b, out, [row, 0])\n" + STORE,
        "if i == 0:\n    pl.load(b, out, [64, 0])\nelse:\n    pl.load(b, out, [128, 0])\n" + STORE,
        "pl.setval(out, 0, pl.getval(words, i)) # @store",
    ],
)
def test_different_sources_draw_a_warning(body):
    assert found(body) == ["race store store"]


@pytest.mark.parametrize(
    "body",
    [
        COMMON + COPY + STORE,
        OWN + COPY + COMMON + COPY + STORE,
        OWN + "pl.expands(b, 0.0)\n" + STORE,
        "pl.load(b, x, [i * 60, 0])\npl.store(out, b, [i * 60, 0])",
    ],
)
def test_one_source_is_clean(body):
    assert found(body) == []


def test_the_vector_cores_of_a_block():
    by_block = "pl.load(b, out, [64 + i // pl.get_subblock_num() * 64, 0])\n"
    assert found(by_block + STORE, cube="pass", blocks=1) == []
    assert found(OWN + COPY + STORE, cube="pass", blocks=1) == ["race store store"]
