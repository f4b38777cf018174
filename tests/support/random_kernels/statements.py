"""The tiles and the instructions of random vector and cube kernels."""

from collections import defaultdict

from support.random_kernels.control import SIDE, TILE_BYTES, Writer


class TileWriter(Writer):
    """Single tiles, tiles that half overlap, tiles that are swapped, and rings that are walked or indexed."""

    SECTION = ""
    OVERLAPS = 0.15

    def __init__(self, seed):
        super().__init__(seed)
        self.singles, self.rings = defaultdict(list), defaultdict(list)
        self.straddlers = []
        """Tiles that lie over half of each of two others. No op may take one beside another tile."""
        self.top = defaultdict(int)

    def kind(self, space):
        return f"pl.TileType(shape=[{SIDE}, {SIDE}], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.{space})"

    def declare_tiles(self, space, singles, rings):
        for _ in range(singles):
            if space == "Vec" and self.top[space] and self.chance(self.OVERLAPS):
                self.straddlers.append(self.make_tile(space, self.top[space] - TILE_BYTES // 2))
            self.singles[space].append(self.make_tile(space, self.top[space]))
            self.top[space] += TILE_BYTES
        for _ in range(rings):
            depth = self.random.choice([2, 2, 3])
            self.rings[space].append((self.make_ring(space, depth), depth, self.chance(0.5)))

    def make_tile(self, space, address):
        name = self.fresh("t")
        self.line(f"{name} = pl.make_tile({self.kind(space)}, addr={address})", f"{name} = tile('{space}', {address})")
        return name

    def make_ring(self, space, depth):
        name, address = self.fresh("g"), self.top[space]
        self.line(
            f"{name} = pl.make_tile_group(type={self.kind(space)}, addrs={address}, depth={depth})",
            f"{name} = Ring('{space}', {address}, {depth})",
        )
        self.top[space] += depth * TILE_BYTES
        return name

    def every_tile(self, space):
        return self.singles[space] + [
            f"{name}[{slot}]" for name, depth, _ in self.rings[space] for slot in range(depth)
        ]

    def tile(self, space, written=False):
        if not self.rings[space] or self.chance(0.5):
            return self.random.choice(self.singles[space])
        name, depth, walked = self.random.choice(self.rings[space])
        if walked:
            chosen = self.fresh("s")
            self.line(
                f"{chosen} = {name}.{'next' if written else self.random.choice(['current'] * 3 + ['previous'])}()"
            )
            return chosen
        if not self.counters:
            return f"{name}[{self.random.randrange(depth)}]"
        return f"{name}[({self.counters[-1]} + {self.random.choice([0, 0, 1])}) % {depth}]"

    def swap(self, space):
        one, other = self.random.choices(self.singles[space], k=2)
        self.line(f"{one}, {other} = {other}, {one}")

    def load(self, tile, tensor):
        offsets, window = self.window()
        self.line(f"pl.load({tile}, {tensor}, {offsets})", f"{tile}[:] = {tensor}{window}")

    def store(self, tensor, tile):
        offsets, window = self.window()
        self.line(f"pl.store({tensor}, {tile}, {offsets})", f"{tensor}{window} = {tile}")

    def declare(self):
        self.line(f"with pl.section_{self.SECTION}():", "if True:")
        self.indent += 1

    def finish(self):
        self.store("y", self.tile("Vec" if self.SECTION == "vector" else "Acc"))


class VectorWriter(TileWriter):
    SECTION = "vector"

    def declare(self):
        super().declare()
        self.declare_tiles("Vec", self.random.randint(2, 4), self.random.randint(0, 2))
        for tile in self.every_tile("Vec"):
            self.load(tile, "x")

    def simple(self):
        actions = [self.fill, self.compute, self.drain, self.pipeline, self.scalar, lambda: self.swap("Vec")]
        self.random.choices(actions, [25, 30, 20, 15, 7, 3])[0]()

    def straddler(self):
        return self.random.choice(self.straddlers) if self.straddlers and self.chance(0.4) else None

    def fill(self):
        self.load(self.straddler() or self.tile("Vec", written=True), self.random.choice("xxw"))

    def drain(self):
        self.store(self.random.choice("yyw"), self.straddler() or self.tile("Vec"))

    def compute(self):
        lhs, rhs = self.tile("Vec"), self.tile("Vec")
        out = self.tile("Vec", written=True)
        self.line(f"pl.sub({out}, {lhs}, {rhs})", f"{out}[:] = {lhs} - {rhs}")

    def pipeline(self):
        source, result = self.tile("Vec", written=True), self.tile("Vec", written=True)
        self.load(source, self.random.choice("xxw"))
        self.line(f"pl.add({result}, {source}, 1.0)", f"{result}[:] = {source} + 1")
        self.store(self.random.choice("yyw"), result)

    def scalar(self):
        source, target, offset = self.tile("Vec"), self.tile("Vec"), self.random.choice([3, 200])
        self.line(
            f"pl.setval({target}, 3, pl.getval({source}, {offset}))", f"{target}.flat[3] = {source}.flat[{offset}]"
        )


class CubeWriter(TileWriter):
    """The right operand is always a permutation, so that products are exact."""

    SECTION = "cube"

    def declare(self):
        super().declare()
        for space in ("Mat", "Left", "Right", "Acc"):
            self.declare_tiles(space, self.random.randint(1, 2), self.random.randint(0, 1))
        self.line(f"turn = pl.make_tile({self.kind('Mat')}, addr={self.top['Mat']})", "turn = p")
        self.top["Mat"] += TILE_BYTES
        self.line("pl.load(turn, p, [0, 0])", "pass")
        for tile in self.every_tile("Mat"):
            self.load(tile, "x")
        for space, source in (("Left", self.singles["Mat"][0]), ("Right", "turn")):
            for tile in self.every_tile(space):
                self.move(tile, source)
        for tile in self.every_tile("Acc"):
            self.multiply(tile, self.singles["Left"][0], False)

    def simple(self):
        actions = [
            lambda: self.load(self.tile("Mat", written=True), self.random.choice("xxw")),
            lambda: self.move(self.tile("Left", written=True), self.tile("Mat")),
            lambda: self.move(self.tile("Right", written=True), "turn"),
            lambda: self.multiply(self.tile("Acc", written=True), self.tile("Left"), self.chance(0.5)),
            lambda: self.store(self.random.choice("yyw"), self.tile("Acc")),
            self.pipeline,
            lambda: self.line("pl.setval(w, 5, pl.getval(y, 7))", "w.flat[5] = y.flat[7]"),
        ]
        self.random.choices(actions, [20, 20, 8, 20, 15, 15, 2])[0]()

    def move(self, target, source):
        self.line(f"pl.move({target}, {source})", f"{target}[:] = {source}")

    def multiply(self, acc, left, accumulates):
        right = self.tile("Right")
        if accumulates:
            self.line(f"pl.matmul_acc({acc}, {acc}, {left}, {right})", f"{acc}[:] += {left} @ {right}")
        else:
            self.line(f"pl.matmul({acc}, {left}, {right})", f"{acc}[:] = {left} @ {right}")

    def pipeline(self):
        staged, left = self.tile("Mat", written=True), self.tile("Left", written=True)
        self.load(staged, "x")
        self.move(left, staged)
        self.multiply(self.tile("Acc"), left, True)
