"""A profile as the text that `--profile` prints."""

import os
from collections.abc import Iterator

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.sim.chip.cores import Chip
from pypto_ir.sim.report import LaunchReport
from pypto_ir.sim.trace.profile import Profile, bottleneck

_BAR_WIDTH = 24


def summary(profile: Profile, chip: Chip, report: LaunchReport, stopped: bool) -> str:
    return "".join(f"{line}\n" for line in _lines(profile, chip, report, stopped))


def _lines(profile: Profile, chip: Chip, report: LaunchReport, stopped: bool) -> Iterator[str]:
    microseconds = report.cycles / chip.target.costs.clock_mhz
    yield (
        f"{report.kernel}: {'stopped after ' if stopped else ''}{report.cycles:,} modelled cycles "
        f"({microseconds:,.2f} us), block_num {report.block_num}"
    )
    pipes = profile.utilisation(chip, report.cycles)
    if pipes:
        yield f"  {'pipe':<12} {'busy':>5}  {'':<{_BAR_WIDTH}}  busiest core"
    for row in pipes:
        bar = "#" * round(row.mean * _BAR_WIDTH)
        yield f"  {row.pipe:<12} {row.mean:>5.0%}  {bar:.<{_BAR_WIDTH}}  {row.peak:>4.0%} {row.busiest}"
    yield f"  bottleneck: {bottleneck(pipes, chip, report.cycles)}"
    waits = profile.costliest_waits(chip, pipes)
    if waits:
        yield "  costliest waits, in cycles per core:"
    for wait in waits:
        yield (
            f"  {wait.cycles:>10,.0f} {wait.cycles / max(report.cycles, 1):>4.0%}  {_short(wait.place)}: "
            f"{wait.pipe} waits for {wait.awaited} at {_short(wait.awaited_place)}"
        )
        if excerpt := (wait.place, *wait.place.callers)[-1].excerpt():
            yield f"{'':>19}| {excerpt}"


def _short(place: SourceLocation) -> str:
    """A helper's line says little without the kernel's line that called it."""
    text = os.path.basename(str(place))
    return f"{text} (from line {place.callers[-1].line})" if place.callers else text
