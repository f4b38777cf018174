"""The `pypto-opt` command."""

import gc
import sys
from collections.abc import Sequence

from pypto_ir.tools.console import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    def command() -> int:
        from pypto_ir.tools.optimizer import Optimizer

        Optimizer(argv).run()
        return 0

    if argv is not None:
        return exit_status(command)
    # In a process of our own, collecting cycles while modules load and IR grows, and again at exit, is wasted time.
    gc.set_threshold(1_000_000)
    status = exit_status(command)
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(main())
