"""The `pypto-opt` command."""

import sys
from collections.abc import Sequence

from pypto_ir.tools.console import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    def command() -> int:
        from pypto_ir.tools.optimizer import Optimizer

        Optimizer(argv).run()
        return 0

    return exit_status(command)


if __name__ == "__main__":
    sys.exit(main())
