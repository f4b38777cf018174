"""Other simulators on the workloads of `simulation.py`, where they are installed. It needs only NumPy itself."""

import argparse
import os
import resource
import signal
import statistics
import subprocess
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads: the yardstick is one thread

import numpy as np


class Peer(NamedTuple):
    module: str
    packages: tuple[str, ...]
    options: dict


PEERS = {
    "Triton interpreter": Peer("in_triton", ("triton", "torch"), {}),
    "Pallas, interpret": Peer("in_pallas", ("jax",), {}),
    "Pallas, detecting races": Peer("in_pallas", ("jax",), {"races": True}),
}


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


WORKLOADS = {
    "add": ((2, 4096, 4096), np.float32, np.add),
    "matmul": ((2, 1024, 1024), np.float16, lambda a, b: a.astype(np.float32) @ b.astype(np.float32)),
    "softmax": ((1, 4096, 1024), np.float32, softmax),
}


def timed(call, *arguments):
    start = time.process_time()
    result = call(*arguments)
    return time.process_time() - start, result


def measure(peer, workload, limit):
    """Print NumPy's time and then the peer's, unless the system ends this process at the limit."""
    shape, dtype, reference = WORKLOADS[workload]
    inputs = np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)
    launch = import_module(peer.module).prepare(workload, inputs, **peer.options)
    print(statistics.median(timed(reference, *inputs)[0] for _ in range(9)), flush=True)
    deadline = int(time.process_time()) + 1 + limit
    resource.setrlimit(resource.RLIMIT_CPU, (deadline, deadline))
    seconds, result = timed(launch)
    expected = reference(*inputs)
    np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).mean())
    print(seconds)


def cell(name, workload, limit):
    command = [sys.executable, __file__, "--limit", str(limit), "--only", name, workload]
    process = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    match process.returncode, [*map(float, process.stdout.split())]:
        case 0, [floor, seconds]:
            return f"{seconds:.2f} s, {seconds / floor:,.0f}x"
        case status, [floor] if -status in (signal.SIGXCPU, signal.SIGKILL):
            return f"over {limit} s, {limit / floor:,.0f}x"
    return "failed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=20, help="CPU seconds for one call")
    parser.add_argument("--only", nargs=2, metavar=("PEER", "WORKLOAD"), help="measure in this process")
    options = parser.parse_args()
    if options.only:
        measure(PEERS[options.only[0]], options.only[1], options.limit)
        return
    print(f"| Peer | {' | '.join(WORKLOADS)} |\n|---|---|---|---|")
    for name, peer in PEERS.items():
        if absent := [package for package in peer.packages if find_spec(package) is None]:
            cells = [f"absent: install {' and '.join(absent)}", "", ""]
        else:
            cells = [cell(name, workload, options.limit) for workload in WORKLOADS]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
