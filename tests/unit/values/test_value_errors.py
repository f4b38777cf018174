"""Each refusal comes at compile time, at the line marked `# here`, with a fix."""

import numpy as np
import pytest
from support.value_programs import config, define, indented, scoped

from pypto_ir import KernelError
from pypto_ir.frontend.value import incore

BIG = np.zeros((256, 256), np.float32)
TILE = "a = pl.load(x, [0, 0], [32, 32])\n"
PARAMETERS = "x: pl.Tensor, out: pl.Out[pl.Tensor], data: pld.DistributedTensor, signal: pld.DistributedTensor"
DISPATCH = "for r in pl.range(pld.world_size()):\n    device(x[r], out[r], data, signal, r, device=r)"


def refused(entry, phrase, *arguments, ranks=1):
    with pytest.raises(KernelError, match=phrase) as caught:
        entry.compile(*arguments, config=config(ranks=ranks))
    (finding,) = caught.value.findings
    assert finding.locations[0].text().rstrip().endswith("# here")
    assert "; " in finding.message
    return caught.value


def three_levels(kernel="pass", device="kernel(x, out, data, signal, rank)", host=DISPATCH, extra=""):
    return define(f"""
{extra}
@pl.jit.incore
def kernel({PARAMETERS}, rank: pl.Scalar[pl.INT32]):
{indented(kernel, 1)}

@pl.jit
def device({PARAMETERS}, rank: pl.Scalar[pl.INT32]):
{indented(device, 1)}

@pl.jit.host
def main(x: pl.Tensor, out: pl.Out[pl.Tensor]):
    data = pld.window(pld.alloc_window_buffer(256), [8, 8], dtype=pl.FP32)
    signal = pld.window(pld.alloc_window_buffer(12), [3, 1], dtype=pl.INT32)
{indented(host, 1)}
""")


IN_A_SCOPE = {
    "reaches only Vec or Mat": "pl.load(x, [0, 0], [32, 32], target_memory=pl.Mem.Left)  # here",
    "in Right is needed in Left": TILE + "b = pl.move(a, target_memory=pl.Mem.Right)\npl.matmul(b, b)  # here",
    "loop over smaller tiles": "out[:] = pl.add(x, y)  # here",
    r"buffer usage \(262144 bytes\) exceeds platform limit": "pl.load(x, [0, 0], [256, 256])  # here",
    "buffer usage .* exceeds platform limit": (
        "a = pl.load(x, [0, 0], [128, 256])\nb = pl.load(y, [0, 0], [128, 256])\nout[0:128] = a + b  # here"
    ),
    "nothing writes that output": TILE + "out = pl.add(a, a)  # here",
    "only one row or one column broadcasts": TILE + "pl.sub(a, a[0:16, :])  # here",
    "an index is 'a'": TILE + "a['a':]  # here",
    "both of its sizes": TILE + "pl.slice(a, [8], [0, 0])  # here",
    "a list as long as the shape": TILE + "pl.slice(a, [8, 16], [0, 0], 7)  # here",
    "as is any slice of a tensor": "pl.load(x[0:32, 0:32], [0, 0], [32, 32])  # here",
    "leave the shape": "pl.load(x, [240, 0], [32, 32])  # here",
    "pl.cast the tile first": TILE + "pl.store(pl.cast(a, pl.FP16), [0, 0], out)  # here",
    "cannot run in an InCore kernel": "pl.system.task_dummy(deps=[])  # here",
    "`pl.tpush_to_aiv` is not supported; put the cube": TILE + "pl.tpush_to_aiv(a, split=0)  # here",
    "`pl.sin` is not supported": TILE + "pl.sin(a)  # here",
    "in place": TILE + "c = a @ a\nd = pl.matmul_acc(c, a, a)\npl.store(c, [0, 0], out)  # here",
    "does not end in pl.yield_": TILE + "for i, (t,) in pl.range(2, init_values=(a,)):\n    t = t + a  # here",
    "`else` is not supported": "for i in pl.unroll(2):  # here\n    pass\nelse:\n    out[0:8] = x[0:8]",
    "float and index": "for i in pl.range(2):\n    pl.cast(i, pl.FP32)  # here",
}
AT_A_LEVEL = {
    "arith.addf explicitly marked illegal": {"kernel": "pl.cast(rank, pl.FP32) + 1.0  # here"},
    "Cast between float and index types is not supported": {"kernel": "pl.cast(rank + 1, pl.FP32)  # here"},
    "32-byte alignment.*pl.read": {"kernel": "pl.load(signal, [0, 0], [2, 1])  # here"},
    "chunk_rows > 0": {"kernel": "pld.tensor.put(data, 0, x, chunk_rows=4, pipeline=True)  # here"},
    "other ranks cannot reach": {"kernel": "pld.tile.remote_load(x, 0, [0, 0], [8, 8])  # here"},
    "`dst` is a plain tensor": {"kernel": "pld.tensor.put(out, 0, data)  # here"},
    "sign of its dividend": {
        "kernel": "ctx = pld.get_comm_ctx(data)\npeer = (pld.rank(ctx) - 1) % pld.nranks(ctx)\n"
        "pld.tensor.get(out, peer, data)  # here"
    },
    "`pld.world_size` cannot run": {"kernel": "pld.world_size()  # here"},
    "nothing writes that output": {"kernel": "out = pl.load(x, [0, 0], [8, 8])  # here\nreturn out"},
    "Misplaced tensor op": {"device": "out[:] = pl.add(x, x)  # here"},
    "is a pld.DistributedTensor, but gets a plain": {"device": "kernel(x, out, x, signal, rank)  # here"},
    "is a pl.Tensor, but gets a window": {"device": "kernel(data, out, data, signal, rank)  # here"},
    "cannot call a @pl.jit function": {"device": "device(x, out, data, signal, rank)  # here"},
    "cannot call a @pl.jit.incore function": {"host": "kernel(x[0], out[0], data, signal, 0)  # here"},
    "`pld.rank` in a @pl.jit.host body": {"host": "pld.rank(pld.get_comm_ctx(data))  # here"},
    "omit its signal": {"host": "for i in pl.range(2):\n    pld.tensor.allreduce(data)  # here"},
    "root=3 is not a rank": {"host": "pld.tensor.broadcast(data, signal, root=3)  # here"},
    "`op` is 3": {"host": "pld.tensor.allreduce(data, op=3)  # here"},
    "`core_num` is 'a'": {"host": "pld.tensor.allreduce(data, core_num='a')  # here"},
    "slice with gaps": {"host": "pld.tensor.allreduce(data[:, 0:4], signal)  # here"},
    "without work": {"host": DISPATCH.replace("pld.world_size()", "2") + "  # here"},
    "counts bytes": {"host": "pld.window(pld.alloc_window_buffer(2048), [2048], dtype=pl.FP32)  # here"},
    "TaskArgs: cannot add tensor after scalar": {
        "extra": "@pl.jit\ndef wrong(n: pl.Scalar[pl.INT32], x: pl.Tensor):  # here\n    pass",
        "host": "wrong(0, x[0], device=0)",
    },
}


@pytest.mark.parametrize("phrase", IN_A_SCOPE)
def test_in_a_scope(phrase):
    refused(scoped(IN_A_SCOPE[phrase]), phrase, BIG, BIG, BIG.copy())


@pytest.mark.parametrize("phrase", AT_A_LEVEL)
def test_at_a_level(phrase):
    x = np.zeros((3, 8, 8), np.float32)
    assert isinstance(refused(three_levels(**AT_A_LEVEL[phrase]), phrase, x, x.copy(), ranks=3), ValueError)


def test_a_fixed_rank_dimension_with_more_devices():
    x = np.zeros((2, 8, 8), np.float32)
    refused(three_levels(host=f"{DISPATCH}  # here"), "Shape mismatch.*pl.dynamic", x, x.copy(), ranks=3)


def test_an_argument_must_match_its_annotation():
    main = define("N = pl.dynamic('N')\n@pl.jit\ndef main(x: pl.Tensor[[N, N], pl.FP32]):\n    pass")
    with pytest.raises(ValueError, match="Shape mismatch"):
        main(np.zeros((2, 3), np.float32))
    with pytest.raises(TypeError, match="fp16"):
        main(np.zeros((2, 2), np.float16))


def test_lower_passes_over_a_misplaced_op():
    main = define("@pl.jit\ndef main(x: pl.Tensor, out: pl.Out[pl.Tensor]):\n    out[:] = pl.add(x, x)  # here")
    assert not main.lower(BIG, BIG).body.block.first_op
    refused(main, "Misplaced tensor op", BIG, BIG)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("for i in pl.unroll(400):\n    for j in pl.unroll(400):\n        t = t + 1.0", "100000 statements"),
        ("for i in pl.unroll(400):\n    if i >= 0:\n        t = t + 1.0", "more than 8192 tiles"),
    ],
)
def test_a_kernel_past_a_limit_is_refused_while_it_is_translated(body, words, monkeypatch):
    monkeypatch.setattr(incore, "MAX_TILES", 100)
    data = np.zeros((8, 64), np.float32)
    with pytest.raises(KernelError, match=words):
        scoped(f"t = x[:, :]\n{body}\nout[:] = t").compile(data, data, data.copy())
