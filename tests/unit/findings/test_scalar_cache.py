"""The scalar unit's cache is coherent with nothing until `dcci`, which automatic sync adds."""

import pytest
from support.findings import Launch

CLEAN = "pl.system.dcci(out, {}, cache_line=SINGLE_CACHE_LINE)\n"
SET, DRAIN = "pl.setval(out, 0, 5.0) # @set\n", "pl.system.bar_all()\n"
STORE = "pl.load(a, x, [0, 0])\nflag(MTE2, MTE3)\npl.store(out, a, [0, 0]) # @store\n"
MEET = "pl.system.sync_all(core_type=AIV_ONLY)\n"
FIRST_CORE = "if pl.get_block_idx() == 0:\n    "

# What comes before the dcci, what comes after, the finding without it, and the number of blocks.
CASES = {
    "write, then load": (SET, DRAIN + "pl.load(a, out, [0, 0]) # @load", "scalar-order load set", 1),
    "write, then store": (SET, DRAIN + STORE, "scalar-order set store", 1),
    "write, then another core": (FIRST_CORE + SET, MEET + "pl.getval(out, 0) # @get", "scalar-order get set", 2),
    "store, then read again": (
        "pl.getval(out, 0) # @old\n" + DRAIN + STORE + DRAIN,
        "pl.getval(out, 0) # @new",
        "scalar-order new old",
        1,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_takes_a_dcci_of_that_line(name):
    before, after, found, blocks = CASES[name]
    assert Launch(vector=before + after, blocks=blocks).found == [found]
    assert Launch(vector=before + CLEAN.format(16) + after, blocks=blocks).found == [found]
    assert Launch(vector=before + CLEAN.format(15) + after, blocks=blocks, checks="strict").found == []


@pytest.mark.parametrize("sync", ["complete", "replace"])
@pytest.mark.parametrize("name", CASES)
def test_automatic_sync_adds_it(name, sync):
    before, after, _, blocks = CASES[name]
    assert Launch(vector=before + after, blocks=blocks, sync=sync).found == []


def test_a_signal_that_the_compiler_places_follows_the_dcci():
    launch = Launch(cube=SET, vector="pl.setval(words, pl.get_subblock_idx() * 8, pl.getval(out, 0))", sync="complete")
    assert (launch.found, launch.words[:2, 0].tolist()) == ([], [5, 5])


def test_a_load_of_other_bytes_and_a_read_by_the_writer_are_clean():
    assert Launch(vector=SET + DRAIN + "pl.load(a, out, [1, 0])\npl.getval(out, 0)").found == []
