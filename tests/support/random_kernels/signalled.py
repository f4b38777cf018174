"""Random hybrid kernels whose author signals between the cores, and leaves the sync within each to the compiler."""

from contextlib import contextmanager

from support.random_kernels.control import SIDE, TILE_BYTES, Writer
from support.random_kernels.hybrid import kind_of

READY, FREE, BACK, ROOM = 0, 4, 8, 12
"""The first ids of the signals: products are ready, their slot is free, and the same for what goes back to L1."""


class SignalledWriter(Writer):
    """Each core has a loop of its own over the same tasks. The twin does each task from start to end.

    The cube core multiplies, and the vector cores add one. Then either they store the result, or they send it back
    to L1, where the cube core multiplies it again some tasks later.
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.depth, self.goes_back, self.nests = self.random.choice([1, 2, 3]), self.chance(0.6), self.chance(0.4)
        self.lag = self.random.choice([0, 1, 2]) if self.goes_back else 0
        self.through_gm, self.id_per_slot = self.chance(0.3), self.chance(0.6)
        self.skips = self.chance(0.25) and not self.lag
        self.count, self.coin_at = f"trips[{self.draw()}]", self.random.randrange(100)

    def line(self, kernel):
        self.kernel.append("    " * self.indent + kernel)

    @contextmanager
    def block(self, header):
        self.line(header)
        self.indent += 1
        yield
        self.indent -= 1

    def write(self):
        self.line(f"n = {self.count}; sub = pl.get_subblock_idx()")
        self.group("products", "Vec", 0, self.depth)
        self.group("returned", "Mat", 0, self.lag + 1)
        with self.block("with pl.section_cube():"):
            self.cube()
        with self.block("with pl.section_vector():"):
            self.vector()
        return self.kernel, self.reference()

    def reference(self):
        rows = f"[k * {2 * SIDE} : (k + 1) * {2 * SIDE}, :{SIDE}]"
        ring = f"w[task % {self.depth} * {2 * SIDE} :][: {2 * SIDE}, :{SIDE}]"
        return [
            "task = 0",
            f"for k in range({self.count}):",
            f"    if {f'coins[k + {self.coin_at}] != 0' if self.skips else True}:",
            f"        product = x{rows} @ p",
            f"        {ring if self.through_gm else '_'} = product",
            f"        y{rows} = (product + 1){' @ p' * self.goes_back}",
            "        task += 1",
        ]

    def group(self, name, space, first, depth):
        self.line(f"{name} = pl.make_tile_group(type={kind_of(space)}, addrs={first * TILE_BYTES}, depth={depth})")

    def signal(self, verb, pipe, first, slot):
        number = self.random.choice([f"{first} + {slot}", f"{tuple(range(first, first + 4))}[{slot}]"])
        self.line(
            f"pl.system.{verb}_cross_core(pipe=pl.PipeType.{pipe}, event_id={number if self.id_per_slot else first})"
        )

    def each_slot(self, verb, pipe, first, depth):
        for slot in range(depth):
            self.signal(verb, pipe, first, slot)

    @contextmanager
    def tasks(self, extra=0):
        """Loops over the tasks, with `k` as a task's row and `task` as its number, and then `extra` more trips."""
        self.line("task = 0")
        if self.nests:
            self.line("for first in pl.range(0, n, 3):")
            self.indent += 1
            self.line("count = pl.min(3, n - first); stop = count")
            if extra:
                self.line(f"if first + 3 >= n: stop = count + {extra}")
        else:
            self.line(f"first = 0; count = n; stop = n + {extra}")
        with self.block("for j in pl.range(stop):"):
            self.line("k = first + j")
            if self.skips:
                self.line(f"if coins[k + {self.coin_at}] == 0: continue")
            yield
            self.line("task += 1")
        self.indent -= self.nests

    def cube(self):
        for name, space, first in (("staged", "Mat", 16), ("lefts", "Left", 0), ("accs", "Acc", 0)):
            self.group(name, space, first, self.random.choice([1, 2]))
        self.line(f"turn = pl.make_tile({kind_of('Turn')}, addr={32 * TILE_BYTES})")
        self.line(f"right = pl.make_tile({kind_of('Right')}, addr=0)")
        self.line("pl.load(turn, p, [0, 0]); pl.move(right, turn)")
        if self.goes_back:
            self.each_slot("set", "MTE1", ROOM, self.lag + 1)
        with self.tasks(self.lag):
            with self.block("if j < count:"):
                self.line(f"pl.load(staged.next(), x, [k * {2 * SIDE}, 0]); slot = task % {self.depth}")
                self.line("pl.move(lefts.next(), staged.current()); pl.matmul(accs.next(), lefts.current(), right)")
                self.signal("wait", "FIX", FREE, "slot")
                if self.through_gm:
                    self.line(f"pl.store(w, accs.current(), [slot * {2 * SIDE}, 0])")
                else:
                    target = self.random.choice(["products[slot]", "products.next()"])
                    self.line(f"pl.move({target}, accs.current(), acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)")
                self.signal("set", "FIX", READY, "slot")
            if self.goes_back:
                with self.block(f"if task >= {self.lag}:"):
                    self.line(f"back = (task - {self.lag}) % {self.lag + 1}")
                    self.signal("wait", "MTE1", BACK, "back")
                    self.line("pl.move(lefts.next(), returned[back])")
                    self.signal("set", "MTE1", ROOM, "back")
                    self.line("pl.matmul(accs.next(), lefts.current(), right)")
                    self.line(f"pl.store(y, accs.current(), [(k - {self.lag}) * {2 * SIDE}, 0])")
        self.each_slot("wait", "FIX", FREE, self.depth)

    def vector(self):
        self.group("sums", "Vec", 8, self.random.choice([1, 2]))
        self.line(f"fractal = pl.make_tile({kind_of('Vec', 'pl.NZ')}, addr={16 * TILE_BYTES})")
        reader = "MTE2" if self.through_gm else "V"
        self.each_slot("set", reader, FREE, self.depth)
        with self.tasks():
            self.line(f"slot = task % {self.depth}; product = products{self.random.choice(['[slot]', '.next()'])}")
            self.signal("wait", reader, READY, "slot")
            if self.through_gm:
                self.line(f"pl.load(product, w, [(slot * 2 + sub) * {SIDE}, 0])")
            self.line("pl.add(sums.next(), product, 1.0)")
            self.signal("set", reader, FREE, "slot")
            if self.goes_back:
                self.line(f"pl.move(fractal, sums.current()); back = task % {self.lag + 1}")
                self.signal("wait", "MTE3", ROOM, "back")
                self.line(f"pl.insert(returned[back], fractal, [sub * {SIDE}, 0])")
                self.signal("set", "MTE3", BACK, "back")
            else:
                self.line(f"pl.store(y, sums.current(), [(k * 2 + sub) * {SIDE}, 0])")
        if self.goes_back:
            self.each_slot("wait", "MTE3", ROOM, self.lag + 1)
