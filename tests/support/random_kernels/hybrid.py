"""Random hybrid kernels. In the twin every tile is a pair of halves, one for each vector core."""

from contextlib import contextmanager

from support.random_kernels.control import SIDE, TILE_BYTES, Writer

CORES = ("cube", "vector")


def kind_of(space, layout=None):
    rows = SIDE if space in ("Vec", "Right", "Turn") else 2 * SIDE
    memory = f"pl.MemorySpace.{'Mat' if space == 'Turn' else space}"
    return f"pl.TileType(shape=[{rows}, {SIDE}], dtype=pl.DT_FP32, target_memory={memory}, layout={layout})"


class HybridWriter(Writer):
    """Hand-overs through UB, L1 and GM, with control flow around the sections and inside them."""

    def __init__(self, seed):
        super().__init__(seed)
        self.statements_left = min(self.statements_left, 12)  # each is a whole section
        self.core, self.halves = None, ":"
        self.groups = {"Vec": [], "Mat": []}

    @contextmanager
    def section(self, core):
        with self.block(f"with pl.section_{core}():", "if True:"):
            self.core = core
            yield
            self.core = None

    def declare(self):
        self.line("sub = pl.get_subblock_idx()", "import numpy as np")
        for space, groups in self.groups.items():
            for place in range(1, self.random.randint(2, 3)):
                name, depth = self.fresh("g"), self.random.choice([1, 2, 2, 3])
                address = place * 8 * TILE_BYTES
                self.line(
                    f"{name} = pl.make_tile_group(type={kind_of(space)}, addrs={address}, depth={depth})",
                    f"{name} = np.zeros(({depth}, 2, {SIDE}, {SIDE}), np.float32); {name}_cube = {name}_vector = -1",
                )
                groups.append((name, depth, self.chance(0.5)))
        with self.section("cube"):
            for name, space in (("turn", "Turn"), ("left", "Left"), ("right", "Right"), ("acc", "Acc")):
                self.line(f"{name} = pl.make_tile({kind_of(space)}, addr=0)", "pass")
            self.line("pl.load(turn, p, [0, 0]); pl.move(right, turn)", "pass")
            self.fill("Mat")
        with self.section("vector"):
            self.line(f"fractal = pl.make_tile({kind_of('Vec', 'pl.NZ')}, addr=0)", "pass")
            self.fill("Vec")

    def fill(self, space):
        for name, depth, _ in self.groups[space]:
            for slot in range(depth):
                self.load(f"{name}[{slot}]", "x")

    def finish(self):
        with self.section("vector"):
            for name, depth, _ in self.groups["Vec"]:
                self.store("y", f"{name}[{self.random.randrange(depth)}]")

    def tile(self, space, written=False):
        name, depth, walked = self.random.choice(self.groups[space])
        if not walked:
            slot = f"({self.counters[-1]} + {self.random.randrange(2)}) % {depth}" if self.counters else depth - 1
            return f"{name}[{slot}]"
        chosen, cursor = self.fresh("s"), f"{name}_{self.core}"
        advances = self.halves == ":" and self.chance(0.8 if written else 0.4)
        self.line(
            f"{chosen} = {name}.{'next' if advances else 'current'}()",
            f"{cursor} += {advances}; {chosen} = {name}[{cursor} % {depth}]",
        )
        return chosen

    def band(self, tensor):
        """Two tiles' rows of a tensor. The vector cores take one each, either way round."""
        row = self.random.choice([0, SIDE, 2 * SIDE])
        if self.counters and self.chance(0.6):
            counter = self.random.choice(self.counters)
            row = f"{self.random.choice([counter, f'({counter} % 2)'])} * {2 * SIDE}"
        column = SIDE * self.random.randrange(2)
        half, order = ("0", 1) if self.core == "cube" else self.random.choice([("sub", 1)] * 3 + [("(1 - sub)", -1)])
        rows = f"{tensor}[{row} : {row} + {2 * SIDE}, {column} : {column + SIDE}]"
        return f"[{row} + {half} * {SIDE}, {column}]", f"{rows}.reshape(2, {SIDE}, {SIDE})[::{order}][{self.halves}]"

    def load(self, tile, tensor):
        offsets, band = self.band(tensor)
        self.line(f"pl.load({tile}, {tensor}, {offsets})", f"{tile}[{self.halves}] = {band}")

    def store(self, tensor, tile):
        offsets, band = self.band(tensor)
        self.line(f"pl.store({tensor}, {tile}, {offsets})", f"{band} = {tile}[{self.halves}]")

    def simple(self):
        walked = [name for groups in self.groups.values() for name, _, walked in groups if walked]
        if walked and self.chance(0.1):
            name = self.random.choice(walked)
            self.line(f"{name}.next()", f"{name}_cube += 1; {name}_vector += 1")
            return
        with self.section(self.random.choice(CORES)):
            self.statement()
            if self.chance(0.4):
                self.nested()

    def nested(self):
        """Control flow that only one kind of core, or only one core, follows."""
        headers = [(f"if {self.coin()}:",) * 2]
        counter, trips = self.fresh("j"), f"trips[{self.draw()}]"
        headers.append(tuple(f"for {counter} in {span}({trips}):" for span in ("pl.range", "range")))
        headers += [(f"if {around} > 0:",) * 2 for around in self.counters[-1:]]
        header = self.random.choice(headers)
        if self.core == "vector" and self.chance(0.4):
            half = self.random.randrange(2)
            header, self.halves = (f"if sub == {half}:", "if True:"), f"{half} : {half + 1}"
        with self.block(*header):
            for _ in range(self.random.randint(1, 2)):
                self.statement()
        self.halves = ":"

    def statement(self):
        if self.chance(0.2):
            self.load(self.tile("Mat" if self.core == "cube" else "Vec", written=True), self.random.choice("xww"))
        elif self.core == "cube":
            self.multiply()
        else:
            self.random.choice(
                [self.add, self.insert, lambda: self.store(self.random.choice("yw"), self.tile("Vec"))]
            )()

    def multiply(self):
        source = self.tile("Mat")
        self.line(f"pl.move(left, {source}); pl.matmul(acc, left, right)", f"acc = {source} @ p")
        if self.chance(0.35):
            self.store(self.random.choice("yw"), "acc")
            return
        target = self.tile("Vec", written=True)
        self.line(f"pl.move({target}, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)", f"{target}[:] = acc")

    def add(self):
        source, target = self.tile("Vec"), self.tile("Vec", written=True)
        twin = f"{target}[{self.halves}] = {source}[{self.halves}] + 1"
        self.line(f"pl.add({target}, {source}, 1.0)", twin)

    def insert(self):
        source, target = self.tile("Vec"), self.tile("Mat", written=True)
        half, order = self.random.choice([("sub", 1)] * 3 + [("(1 - sub)", -1)])
        self.line(
            f"pl.move(fractal, {source}); pl.insert({target}, fractal, [{half} * {SIDE}, 0])",
            f"{target}[::{order}][{self.halves}] = {source}[{self.halves}]",
        )
