"""Each kind of finding both ways. In a kernel's text, `<<faulty|right>>` is where the two neighbours differ."""

import re
from typing import NamedTuple

import pytest
from support.findings import Launch

STOPS, ERROR, WARNING, STRICT = "stops", "error", "warning", "strict only"
SEVERITIES = {
    "default": {STOPS: "error", ERROR: "error", WARNING: "warning"},
    "warn": {STOPS: "error", ERROR: "warning", WARNING: "warning"},
    "strict": dict.fromkeys((STOPS, ERROR, WARNING, STRICT), "error"),
    "off": {STOPS: "error"},
}


class Case(NamedTuple):
    found: str
    gravity: str
    says: str
    vector: str | None = None
    cube: str | None = None
    blocks: int = 1

    def launch(self, faulty, checks):
        cube, vector = (
            text and re.sub(r"<<(.*?)\|(.*?)>>", r"\1" if faulty else r"\2", text) for text in (self.cube, self.vector)
        )
        return Launch(cube, vector, blocks=self.blocks, checks=checks, budget=50_000)


FACTORS = "pl.load(l1, x, [0, 0]); flag(MTE2, MTE1); pl.move(left, l1); pl.move(right, l1); flag(MTE1, M)\n"
LOAD = "pl.load(a, x, [0, 0]) # @load\n"
NOTE = "note = pl.struct('Note', value=7)\n"
CASES = {
    "wrong section": Case("invalid op", STOPS, "section", cube="<<pl.relu(tile(0), tile(0))|pass>> # @op"),
    "read after write": Case(
        "race load relu",
        ERROR,
        "V of Vec 0 can read `a` before MTE2 has written it (bytes [0, 16384) of UB); add sync_src/sync_dst MTE2 -> V",
        LOAD + "<<|flag(MTE2, V)>>\npl.relu(b, a) # @relu",
    ),
    "write after read": Case(
        "race load relu",
        ERROR,
        "MTE2 of Vec 0 can overwrite `a` before V has read it in an earlier trip",
        """
        for i in pl.range(2):
            pl.load(a, x, [0, 0]) # @load
            pl.system.bar_mte2(); flag(MTE2, V, i)
            pl.relu(b, a) # @relu
            <<|flag(V, MTE2, i)>>
        """,
    ),
    "one row shared by two blocks": Case(
        "race store store",
        ERROR,
        "(bytes [16128, 16384) of GM); give each core a slice of its own",
        LOAD + "flag(MTE2, MTE3)\npl.store(out, a, [pl.get_block_idx() * <<63|64>>, 0]) # @store",
        blocks=2,
    ),
    "atomic and plain": Case(
        "race add store",
        ERROR,
        "make both stores atomic adds",
        LOAD + "flag(MTE2, MTE3)\nif pl.get_block_idx() == 0:\n"
        "    pl.store(out, a, [0, 0], atomic=pl.AtomicType.AtomicAdd) # @add\nelse:\n"
        "    pl.store(out, a, [0, 0]<<|, atomic=pl.AtomicType.AtomicAdd>>) # @store",
        blocks=2,
    ),
    "SSBUF": Case(
        "race get put",
        ERROR,
        "(bytes [8, 16) of SSBUF of block 0); add set_cross_core on S",
        NOTE + "<<|wait(S, 0)>>\npl.ssbuf_load(note, 8) # @get",
        NOTE + "pl.ssbuf_store(note, 8) # @put\n<<|signal(S, 0)>>",
    ),
    "flag never set": Case("deadlock wait", STOPS, "no sync_src on V", "<<|post(V, MTE2)>>\ntake(V, MTE2) # @wait"),
    "one half silent": Case(
        "deadlock wait",
        STOPS,
        "Vec 1 ended without signalling",
        "if pl.get_subblock_idx() < <<1|2>>:\n    signal(V, 3)",
        "wait(MTE1, 3) # @wait",
    ),
    "no Final matmul": Case(
        "deadlock store",
        STOPS,
        "give the last matmul into this Acc tile the phase Final",
        cube=FACTORS + "pl.matmul(acc, left, right, phase=pl.AccPhase.<<Partial|Final>>)\n"
        "pl.store(out, acc, [0, 0], phase=pl.STPhase.Final) # @store",
    ),
    "barrier without a cube": Case(
        "deadlock all", STOPS, "use core_type=AIV_ONLY", "pl.system.sync_all(core_type=<<MIX|AIV_ONLY>>) # @all"
    ),
    "endless polling": Case(
        "deadlock loop",
        STOPS,
        "has read the same values for 1,024 trips",
        "pl.setval(words, <<1|0>>, 1)\nwhile pl.getval(words, 0) == 0: # @loop\n    pass",
    ),
    "past a tensor": Case(
        "out-of-bounds op",
        STOPS,
        "outside tensor `out`",
        LOAD + "flag(MTE2, MTE3)\npl.store(out, a, [<<193|192>>, 0]) # @op",
    ),
    "a harmless load past a tensor": Case(
        "out-of-bounds op", WARNING, "outside tensor `x`", "pl.load(a, x, [<<193|192>>, 0]) # @op"
    ),
    "a load past a tensor that matters": Case(
        "out-of-bounds op store",
        ERROR,
        "on axis 0, and those bytes reach GM",
        "pl.load(a, x, [<<193|192>>, 0]) # @op\nflag(MTE2, MTE3)\npl.store(out, a, [0, 0]) # @store",
    ),
    "past a lone core's SSBUF": Case(
        "out-of-bounds op", STOPS, "the 1024 bytes", NOTE + "pl.ssbuf_store(note, <<1020|1016>>) # @op"
    ),
    "past a block's SSBUF": Case(
        "out-of-bounds op", STOPS, "the 3072 bytes", "pass", NOTE + "pl.ssbuf_store(note, <<3068|3064>>) # @op"
    ),
    "run-time id": Case("event-id op", STOPS, "is 8; use 0..7", "for i in pl.range(<<9|8>>):\n    flag(V, S, i) # @op"),
    "certain overflow": Case(
        "event-id set",
        STOPS,
        "takes its counter past 15",
        "wait(S, 1)\nfor i in pl.range(<<16|15>>):\n    wait(S, 0)",
        "for i in pl.range(<<16|15>>):\n    signal(FIX, 0) # @set\nsignal(FIX, 1)",
    ),
    "possible overflow": Case(
        "event-id set wait",
        WARNING,
        "nothing keeps FIX of Cube 0 from getting over 15 sets",
        "for i in pl.range(40):\n    wait(V, 0) # @wait\n    if i < 25:\n        <<pass|signal(V, 1)>>",
        "for i in pl.range(40):\n    if i >= 15:\n        <<pass|wait(FIX, 1)>>\n    signal(FIX, 0) # @set",
    ),
    "endless loop that does nothing": Case(
        "deadlock loop", STOPS, "has not ended", "i = 0\nwhile i < 4: # @loop\n    i = i + <<0|1>>"
    ),
    "double set": Case(
        "double-set one two",
        ERROR,
        "flag V -> MTE3, id 0 of Vec 0 is set twice",
        "post(V, MTE3) # @one\npost(V, MTE3, <<0|1>>) # @two\ntake(V, MTE3)\ntake(V, MTE3, <<0|1>>)",
    ),
    "flag left": Case("leftover set", WARNING, "add a sync_dst", "post(V, MTE2) # @set\n<<|take(V, MTE2)>>"),
    "signal left": Case("leftover set", WARNING, "never waited for", "<<pass|wait(V, 0)>>", "signal(FIX, 0) # @set"),
    "mutex left": Case(
        "leftover lock",
        WARNING,
        "still holds mutex 4",
        "pl.system.mutex_lock(pipe=V, mutex_id=4) # @lock\n<<|pl.system.mutex_unlock(pipe=V, mutex_id=4)>>",
    ),
    "unit flag left": Case(
        "leftover matmul",
        WARNING,
        "the unit flag of this Acc tile is still set",
        cube=FACTORS + "pl.matmul(acc, left, right, phase=pl.AccPhase.Final) # @matmul\n"
        "pl.store(out, acc, [0, 0], phase=pl.STPhase.<<Partial|Final>>)",
    ),
    "a load overtakes itself": Case(
        "pipe-overlap load load",
        WARNING,
        "can overwrite `a` before its own write in an earlier trip has finished (bytes [0, 16384) of UB); add bar_mte2",
        f"for i in pl.range(2):\n    {LOAD}    <<|pl.system.bar_mte2()>>",
    ),
    "scalar write": Case(
        "scalar-order relu set",
        WARNING,
        "add sync_src/sync_dst S -> V",
        "pl.setval(a, 0, 1.0) # @set\n<<|flag(S, V)>>\npl.relu(b, a) # @relu",
    ),
    "shared cache line": Case(
        "scalar-order set set",
        WARNING,
        "both write one cache line of `words` (bytes [0, 64) of GM)",
        "pl.setval(words, pl.get_block_idx() * <<7|8>>, 1) # @set",
        blocks=2,
    ),
    "another line cleaned": Case(
        "scalar-order one two",
        WARNING,
        "dcci",
        "wait(S, 0)\nif pl.get_subblock_idx() == 0:\n    pl.setval(words, 9, 2) # @two",
        "pl.setval(words, 8, 1) # @one\n"
        "pl.system.dcci(words, [<<0|1>>, 7], cache_line=SINGLE_CACHE_LINE, dst=pl.DcciDst.AUTO)\nsignal(S, 0)",
    ),
    "never written": Case(
        "uninitialised relu store",
        WARNING,
        "bytes of tile `b` that nothing has written reach GM",
        LOAD + "flag(MTE2, V)\npl.relu(a, <<b|a>>) # @relu\nflag(V, MTE3)\npl.store(out, a, [0, 0]) # @store",
    ),
    "id reused": Case(
        "event-reuse one two",
        STRICT,
        "may be set again before its last wait",
        "flag(MTE2, V) # @one\n<<|flag(V, MTE2)>>\nflag(MTE2, V) # @two",
    ),
    "id in two modes": Case(
        "event-id set wait",
        WARNING,
        "while a set of cross-core event 2 (INTER_SUBBLOCK) is pending",
        "signal(S, <<2|3>>, INTER_SUBBLOCK) # @set\nwait(S, 2) # @wait\nwait(S, <<2|3>>, INTER_SUBBLOCK)",
        "signal(S, 2)",
    ),
    "id of sync_all": Case(
        "event-id all set",
        WARNING,
        "takes id 12 of Vec",
        "pl.system.sync_all() # @all\nwait(V, <<12|10>>)",
        "signal(FIX, <<12|10>>) # @set\npl.system.sync_all()",
    ),
    "stale cache line": Case(
        "scalar-order new old",
        WARNING,
        "this read of `out` can return a stale value",
        LOAD + "first = pl.getval(out, 1) # @old\npl.system.bar_all()\npl.store(out, a, [0, 0])\nflag(MTE3, S)\n"
        "pl.system.dcci(out<<, 16, cache_line=SINGLE_CACHE_LINE|>>)\npl.setval(words, 0, pl.getval(out, 0)) # @new",
    ),
}


@pytest.mark.parametrize(
    ("writes", "found"),
    [
        ("pl.setval(words, 0, 1)\npl.setval(words, 1, 2)", []),
        ("pl.setval(words, 0, 1) # @a\nif i == 3:\n    pl.setval(words, 1, 2) # @b", ["scalar-order a a"]),
        ("pl.setval(words, i // 2, 1) # @a", ["scalar-order a a"]),
        ("pl.setval(words, i // 2 * 8, 1)", []),
        ("pl.setval(words, 0, i) # @a", ["race a a"]),
        ("pl.setval(words, i, 1) # @a\npl.setval(words, 4 + i, 1)\npl.setval(words, 8 + i, 1)", ["scalar-order a a"]),
        ("pl.setval(words, i, 1) # @a\npl.setval(out, i, 1.0) # @b", ["scalar-order a a", "scalar-order b b"]),
    ],
)
def test_a_shared_line_is_reported_once_for_a_tensor_unless_its_writers_agree(writes, found):
    assert Launch(vector=f"i = pl.get_block_idx()\n{writes}", blocks=4).found == found


@pytest.mark.parametrize("name", CASES)
def test_the_faulty_kernel_is_reported(name):
    case = CASES[name]
    launch = case.launch(True, "strict" if case.gravity == STRICT else "default")
    assert launch.found == [case.found]
    assert case.says in launch.findings[0].message
    assert (launch.error is None) == (case.gravity == WARNING)


@pytest.mark.parametrize("name", CASES)
def test_its_neighbour_is_clean(name):
    assert CASES[name].launch(False, "strict").found == []


@pytest.mark.parametrize("checks", SEVERITIES)
@pytest.mark.parametrize("name", {(case.found.split()[0], case.gravity): name for name, case in CASES.items()}.values())
def test_severity(name, checks):
    launch, severity = CASES[name].launch(True, checks), SEVERITIES[checks].get(CASES[name].gravity)
    assert [finding.severity for finding in launch.findings] == ([severity] if severity else [])
    assert (launch.error is not None) == (severity == "error")


@pytest.mark.parametrize(
    ("call", "says"),
    [
        ("pl.ssbuf_store(a, 0)", "pass a pl.struct"),
        ("pl.ssbuf_load(note, 6)", "use a multiple of 4"),
        ("pl.system.dcci(x, [0, 0, 0])", "3 offsets for 2 axes"),
        ("pl.system.dcci(a, [0, 0])", "give a tile one flat offset"),
        ("pl.system.dcci(tile(0, space=Space.Mat))", "a tile in Vec"),
        ("pl.system.sync_all(mode=SOFT)", "needs workspaces"),
        ("pl.system.sync_all([x, a])", "a HARD one takes none"),
    ],
)
def test_misuse_is_refused_at_its_line(call, says):
    launch = Launch(vector=f"{NOTE}{call} # @op")
    assert launch.found == ["invalid op"] and says in launch.findings[0].message
