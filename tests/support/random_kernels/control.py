"""Writes the control flow of a kernel and of its twin, line for line."""

import random
from contextlib import contextmanager

SIDE = 16
"""Every tile is SIDE x SIDE fp32."""
TILE_BYTES = SIDE * SIDE * 4
COINS = 251
MAX_TRIPS = 8
BANDS = 2 * MAX_TRIPS + 2
"""The tensors are this many tiles high, and four wide."""


class Writer:
    """A subclass declares tiles in `declare` and writes one statement in `simple`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kernel, self.twin = [], []
        self.indent = 0
        self.has_vector_functions = True
        self.counters = []
        self.names = 0
        self.statements_left = self.random.choice([6, 8, 8, 10, 12, 16, 28])

    def write(self):
        self.declare()
        self.body(self.random.randint(3, 7))
        self.finish()
        return self.kernel, self.twin

    def line(self, kernel, twin=None):
        for lines, text in ((self.kernel, kernel), (self.twin, kernel if twin is None else twin)):
            lines.append("    " * self.indent + text)

    @contextmanager
    def block(self, kernel, twin=None):
        self.line(kernel, twin)
        self.indent += 1
        yield
        self.indent -= 1

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def chance(self, probability):
        return self.random.random() < probability

    def body(self, length):
        for place in range(length):
            draw = self.random.random()
            self.statements_left -= 1
            if self.statements_left < 0:
                if place == 0:
                    self.simple()
            elif draw < 0.4 / (1 + len(self.counters)) and len(self.counters) < 3:
                self.loop()
            elif draw > 0.87 and self.indent < 5:
                self.branch()
            elif 0.81 < draw <= 0.87 and self.counters:
                with self.block(f"if {self.coin()}:"):
                    self.line(self.random.choice(["break", "continue", "continue", "return"]))
            else:
                self.simple()

    def loop(self):
        counter = self.fresh("i")
        trips = self.random.randint(5, 6) if self.chance(0.15) else f"trips[{self.draw()}]"
        if self.chance(0.8):
            header = self.block(f"for {counter} in pl.range({trips}):", f"for {counter} in range({trips}):")
            advance = []
        else:
            self.line(f"{counter} = 0")
            header, advance = self.block(f"while {counter} < {trips}:"), [f"{counter} += 1"]
        self.counters.append(counter)
        with header:
            for text in advance:
                self.line(text)
            self.body(self.random.randint(2, 5))
        self.counters.pop()

    def branch(self):
        periodic = self.counters and self.chance(0.25)
        with self.block(f"if {self.counters[-1]} % 2 == 0:" if periodic else f"if {self.coin()}:"):
            self.body(self.random.randint(1, 3))
        if self.chance(0.5):
            with self.block("else:"):
                self.body(self.random.randint(1, 3))

    def coin(self):
        return f"coins[{self.draw()}] != 0"

    def draw(self):
        """An index into `coins` or `trips` that differs from trip to trip."""
        self.names += 1
        terms = "".join(f" + {counter} * {weight}" for counter, weight in zip(self.counters, (1, 9, 23), strict=False))
        return f"({self.names * 7}{terms}) % {COINS}"

    def window(self):
        """The offsets of a tile in a tensor, as the kernel and as the twin write them."""
        row = self.random.choice([0, SIDE // 2, SIDE])
        if self.counters and self.chance(0.7):
            counter = self.random.choice(self.counters)
            row = self.random.choice([counter, counter, f"({counter} + 1)", f"({counter} % 2)", f"{counter} * 2"])
            row = f"{row} * {SIDE}"
        column = SIDE * self.random.randrange(2)
        return f"[{row}, {column}]", f"[{row} : {row} + {SIDE}, {column} : {column + SIDE}]"
