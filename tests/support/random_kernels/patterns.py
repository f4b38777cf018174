"""The ways in which experts choose slots, mixed into the random vector and cube kernels."""

from contextlib import contextmanager

from support.random_kernels.control import BANDS, SIDE
from support.random_kernels.statements import CubeWriter, VectorWriter
from support.random_kernels.vector_functions import LANES, REGISTERS


class Patterns:
    """Each pattern is a loop over a ring in `SPACE`. A subclass says in `consume` how a slot is read."""

    SPACE = ""

    def __init__(self, seed):
        super().__init__(seed)
        self.statements_left = self.random.choice([2, 3, 4, 6])
        self.patterns_left = self.random.choice([1, 1, 2])

    def write(self):
        self.declare()
        self.body(self.random.randint(1, 3))
        if self.patterns_left:
            self.pattern()
        self.finish()
        return self.kernel, self.twin

    def simple(self):
        if self.patterns_left and len(self.counters) < 2 and self.chance(0.5):
            self.pattern()
        else:
            super().simple()

    def pattern(self):
        self.patterns_left -= 1
        slots = [self.plain_counter, self.run_time_step, self.job_guard, self.nested_next, self.slot_from_memory]
        self.random.choice([*slots, self.lagged, self.lagged, self.context_structs, self.carried_tuple])()

    def window(self):
        if not self.chance(0.2):
            return super().window()
        row, column = self.fresh("r"), SIDE * self.random.randrange(2)
        self.line(f"{row} = trips[{self.draw()}] * {self.random.choice([SIDE // 2, SIDE, 2 * SIDE])}")
        return f"[{row}, {column}]", f"[{row} : {row} + {SIDE}, {column} : {column + SIDE}]"

    @contextmanager
    def counted(self, bounds):
        counter = self.fresh("i")
        with self.block(f"for {counter} in pl.range({bounds}):", f"for {counter} in range({bounds}):"):
            yield counter

    @contextmanager
    def job(self, number):
        """Inside it, windows and coins may depend on this number, which is at most `MAX_TRIPS`."""
        self.line(f"{(name := self.fresh('k'))} = {number}")
        self.counters.append(name)
        yield
        self.counters.pop()

    def trips(self):
        self.line(f"{(name := self.fresh('n'))} = trips[{self.draw()}]")
        return name

    def ring(self, *depths):
        depth = self.random.choice(depths)
        return self.make_ring(self.SPACE, depth), depth

    def produce(self, slot):
        self.load(slot, self.random.choice("xxxw"))

    def both(self, slot, number):
        with self.job(number):
            self.produce(slot)
            if self.chance(0.2):
                super().simple()
            self.consume(slot)

    def plain_counter(self):
        ring, depth = self.ring(2, 3, 4, 6)
        with self.counted(depth if self.chance(0.5) else f"{self.trips()} % {depth + 1}") as i:
            self.both(f"{ring}[{i}]", i)

    def run_time_step(self):
        (ring, depth), step, count = self.ring(2, 2, 3), self.fresh("d"), self.trips()
        self.line(f"{step} = trips[{self.draw()}] + 1")
        with self.counted(f"0, {count} * {step}, {step}") as row:
            self.both(f"{ring}[{row} // {step} % {depth}]", f"{row} // {step}")

    def job_guard(self):
        (ring, depth), count = self.ring(2, 3, 4), self.trips()
        with self.counted(self.random.choice([f"{count} + 1", BANDS // 2 - 1])) as i:
            guard = self.random.choice([f"{i} < {count}", f"{i} % 2 == coins[{self.draw()}]"])
            with self.block(f"if {guard}:"):
                self.both(f"{ring}[{i} % {depth}]" if self.chance(0.6) else self.advance(ring), i)

    def advance(self, ring):
        self.line(f"{(slot := self.fresh('s'))} = {ring}.next()")
        return slot

    def nested_next(self):
        ring, _ = self.ring(2, 3)
        with self.counted(f"{self.trips()} % 3") as i, self.job(i):
            if self.chance(0.4):
                self.both(self.advance(ring), i)
            with self.counted(self.trips()) as j:
                self.both(self.advance(ring), j)

    def slot_from_memory(self):
        ring, depth = self.ring(2, 3)
        with self.counted(self.trips()) as i, self.job(i):
            self.line(f"{(slot := self.fresh('s'))} = {ring}[trips[{self.draw()}] % {depth}]")
            self.both(slot, i)

    def lagged(self):
        lag, count = self.random.choice([1, 2, 3, 5, 6]), self.trips()
        ring, depth = self.ring(lag + 1, lag + 2)
        with self.counted(f"{count} + {lag}") as i:
            with self.block(f"if {i} < {count}:"), self.job(i):
                self.produce(f"{ring}[{i} % {depth}]")
            with self.block(f"if {i} >= {lag}:"), self.job(f"{i} - {lag}"):
                self.consume(f"{ring}[({i} - {lag}) % {depth}]")

    def context_structs(self):
        """A FIFO of tasks, each of which remembers its slot."""
        lag, count, tasks, task = self.random.choice([1, 2]), self.trips(), self.fresh("c"), self.fresh("a")
        (ring, depth), length = self.ring(lag + 1), self.random.choice([lag + 1, 4])
        self.line(
            f"{tasks} = pl.struct_array({length}, '{tasks}_task', slot=0, job=0); {task} = 0",
            f"{tasks} = [Struct(slot=0, job=0) for _ in range({length})]; {task} = 0",
        )
        with self.counted(f"{count} + {lag}") as i:
            with self.block(f"if {i} < {count}:"), self.job(i):
                self.line(f"{(new := self.fresh('e'))} = {tasks}[{task} % {length}]")
                self.line(f"{new}.slot = {task} % {depth}; {new}.job = {i}")
                self.produce(f"{ring}[{new}.slot]")
            with self.block(f"if {task} >= {lag}:"):
                self.line(f"{(old := self.fresh('e'))} = {tasks}[({task} + {length - lag}) % {length}]")
                with self.job(f"{old}.job"):
                    self.consume(f"{ring}[{old}.slot]")
            self.line(f"{task} += 1")

    def carried_tuple(self):
        """Each trip reads what the trip before it loaded, and the last is read after the loop."""
        (ring, depth), count, held = self.ring(2, 3), self.trips(), self.fresh("h")
        is_tile = self.chance(0.5)
        self.produce(f"{ring}[{depth - 1}]")
        self.line(f"{held} = ({f'{ring}[{depth - 1}]' if is_tile else depth - 1}, 0)")
        earlier = f"{held}[0]" if is_tile else f"{ring}[{held}[0]]"
        with self.counted(count) as i:
            with self.job(i):
                self.produce(f"{ring}[{i} % {depth}]")
            with self.job(f"{held}[1]"):
                self.consume(earlier)
            self.line(f"{held} = ({f'{ring}[{i} % {depth}]' if is_tile else f'{i} % {depth}'}, {i})")
        self.consume(earlier)


class PatternedVectorWriter(Patterns, VectorWriter):
    SPACE = "Vec"

    def consume(self, slot):
        result = slot if self.chance(0.3) else self.tile("Vec", written=True)
        if self.chance(0.25) and self.has_vector_functions:
            self.call(result, slot, self.tile("Vec"))
        else:
            self.line(f"pl.add({result}, {slot}, 1.0)", f"{result}[:] = {slot} + 1")
        self.store(self.random.choice("yyyw"), result)

    def call(self, out, lhs, rhs):
        count = self.fresh("m")
        self.line(f"{count} = {REGISTERS if self.chance(0.3) else f'trips[{self.draw()}] % {REGISTERS + 1}'} * {LANES}")
        self.line(f"subtract({out}, {lhs}, {rhs}, {count})", f"{out}.flat[:{count}] = ({lhs} - {rhs}).flat[:{count}]")


class PatternedCubeWriter(Patterns, CubeWriter):
    SPACE = "Mat"

    def consume(self, slot):
        left, acc = self.tile("Left", written=True), self.tile("Acc", written=True)
        self.move(left, slot)
        self.multiply(acc, left, self.chance(0.5))
        if self.chance(0.6):
            self.store(self.random.choice("yyyw"), acc)
