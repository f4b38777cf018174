from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.parsing import parse_module

KERNEL = """
!t = !tile.buf<8x64xfp32, Vec, ND>
system.kernel @k(%n: index, %go: i1) {
  %a = tile.make : !t
  %b = tile.make : !t
  %c = tile.make : !t
  %view = tile.snapshot %a
  %nothing = system.undefined : !t
  %ping, %pong = scf.for %i = %n to %n step %n iter_args(%x = %a, %y = %b) -> (!t, !t) {
    scf.yield %y, %x : !t, !t
  }
  %left = system.loop carry(%z = %nothing) {
    system.if %go {
      system.break %c
    }
    system.yield %a
  }
  %selected = arith.select %go, %nothing, %view : !t
  %chosen = system.choose %n, values = [%selected, %left]
  %never = system.scope -> (!t) {
    system.return
  }
}
"""


def test_origins_are_seen_through_every_merge():
    module = parse_module(KERNEL, "origins.mlir")
    origins = Origins(module)
    found = {
        result.name_hint: {origin.name_hint for origin in origins.of(result)}
        for op in module.walk()
        for result in op.results
    }
    assert found == {
        **{name: {name} for name in ("a", "b", "c", "view")},
        "nothing": set(),
        "ping": {"a", "b"},
        "pong": {"a", "b"},
        "left": {"c"},
        "selected": {"view"},
        "chosen": {"view", "c"},
        "never": set(),
    }
