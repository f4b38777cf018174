"""Random kernels that pass tiles, groups, tensors and pointers through every kind of control flow."""

import random

TYPES = {
    "index": "index",
    "tile": "!tile.buf<8x64xfp32, Vec, ND>",
    "group": "!tile.group<3 of 8x64xfp32, Vec, ND>",
    "tensor": "!tile.tensor<?x64xfp32>",
    "ptr": "!tile.ptr<fp32>",
}


class KernelWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.count = [], 0
        self.visible = [("%n", "index"), ("%x", "tensor"), ("%y", "tensor"), ("%p", "ptr")]
        # Views made in a loop share one descriptor between trips, so they must not outlive theirs.
        self.transient = set()
        self.exits = []
        self.loops = 0
        self.mutates = self.random.random() < 0.7

    def write(self):
        self.define("index", "system.block_idx")
        self.define("index", "system.subblock_num")
        self.make_tile()
        self.make_group()
        self.lines += ["system.section cube {", "}"] if self.random.random() < 0.5 else []
        self.lines.append("system.section vector {")
        self.statements(14, depth=0)
        self.use()
        signature = f"%n: index, %x: {TYPES['tensor']}, %y: {TYPES['tensor']}, %p: {TYPES['ptr']}"
        return "\n".join([f"system.kernel @k({signature}) auto_mutex = true {{", *self.lines, "}", "}"])

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, kind, text, transient=False):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        if kind:
            self.visible.append((name, kind))
        if transient or (
            kind != "index"
            and self.transient.intersection(text.replace(",", " ").replace("[", " ").replace("]", " ").split())
        ):
            self.transient.add(name)
        return name

    def pick(self, kind, lasting=False):
        names = [name for name, its in self.visible if its == kind and not (lasting and name in self.transient)]
        return self.random.choice(names[-4:] if self.random.random() < 0.6 else names)

    def constant(self, value):
        return self.define(None, f"arith.constant {value} : index")

    def below(self, bound):
        if self.random.random() < 0.3:
            return self.constant(self.random.randrange(bound))
        return self.define("index", f"arith.remsi {self.pick('index')}, {self.constant(bound)} : index")

    def condition(self):
        return self.define(None, f"arith.cmpi slt, {self.below(3)}, {self.below(4)} : index")

    def make_tile(self):
        self.define("tile", f"tile.make addr = {2048 * self.count % 65536} : {TYPES['tile']}")

    def make_group(self):
        addresses, width = [2048 * slot for slot in self.random.sample(range(64), 3)], self.random.randrange(3)
        ids = f", mutex_ids = {[self.random.sample(range(6), width) for _ in range(3)]}" if width else ""
        self.define("group", f"tile.make_group addrs = {addresses}{ids} : {TYPES['group']}")

    def access(self):
        how, group = self.random.choice(["next", "next", "current", "previous", "slot"]), self.pick("group")
        self.define("tile", f"tile.{how} {group}" + (f", {self.below(3)}" if how == "slot" else ""))

    def derive(self):
        tile, source = self.pick("tile"), self.pick(self.random.choice(["tensor", "ptr"]))
        kind, text = self.random.choice(
            [
                ("tile", f"tile.subview {tile}, [{self.below(4)}, 8], [{self.below(9)}, 48]"),
                ("tile", f"tile.snapshot {tile}"),
                ("tile", f"tile.reinterpret {tile} : {TYPES['tile']}"),
                ("tensor", f"tile.make_tensor {source}, [{self.pick('index')}, 64] : {TYPES['tensor']}"),
                ("tensor", f"tile.make_tensor {source}, [%n, 64], stride = [{self.below(9)}, 1] : {TYPES['tensor']}"),
                ("ptr", f"tile.make_ptr {source} : {TYPES['ptr']}"),
                ("ptr", f"tile.addptr {self.pick('ptr')}, {self.pick('index')}"),
                ("index", f"tile.valid_dim {tile}, 0"),
                ("index", f"tile.dim {self.pick('tensor')}, 0"),
            ]
        )
        self.define(kind, text, transient=self.loops > 0 and kind in ("tile", "tensor"))

    def mutate(self):
        kind = self.random.choice(["tile", "tile", "group", "tensor"])
        if self.mutates:
            change, rest = ("set_stride", ", of_tile = true") if kind == "tensor" else ("set_validshape", "")
            operands = f"{self.pick(kind)}, [{self.below(9)}, {self.random.choice([1, 64])}]"
            self.lines.append(f"tile.{change} {operands}{rest}")

    def choose(self):
        kind = self.random.choice(list(TYPES))
        first, second, third = (self.pick(kind) for _ in range(3))
        if self.random.random() < 0.5:
            self.define(kind, f"system.choose {self.below(3)}, values = [{first}, {second}, {third}]")
        else:
            self.define(kind, f"arith.select {self.condition()}, {first}, {second} : {TYPES[kind]}")

    def use(self):
        self.lines.append(f"tile.load {self.pick('tile')}, {self.pick('tensor')}, [{self.pick('index')}, 0]")
        self.lines.append(f"tile.store {self.pick('tensor')}, {self.pick('tile')}, [0, 0]")

    def statements(self, count, depth):
        simple = [self.make_tile, self.make_group, self.derive, self.choose, *[self.access, self.mutate, self.use] * 2]
        for _ in range(count):
            if depth < 3 and self.random.random() < 0.25:
                self.structure(depth + 1)
            else:
                self.random.choice(simple)()

    def body(self, depth, kinds, dialect, arguments=(), may_jump=False):
        outer = len(self.visible)
        self.visible += arguments
        self.statements(self.random.randrange(5), depth)
        name = f"{dialect}.yield"
        if may_jump and self.exits and self.random.random() < 0.4:
            name, kinds = self.random.choice(list(self.exits[-1].items()))
        values = ", ".join(self.pick(kind, lasting=True) for kind in kinds)
        types = f" : {', '.join(TYPES[kind] for kind in kinds)}" if name == "scf.yield" else ""
        self.lines += [f"{name} {values}{types}", "}"]
        del self.visible[outer:]

    def structure(self, depth):
        shape, dialect = self.random.choice(
            [("if", "system"), ("if", "system"), ("for", "system"), ("scope", "system"), ("if", "scf"), ("for", "scf")]
        )
        kinds = self.random.choices(list(TYPES), [1, 3, 2, 1, 1], k=self.random.randint(1, 3))
        results = [self.name() for _ in kinds]
        head, types = f"{', '.join(results)} = {dialect}.{shape}", f"-> ({', '.join(TYPES[kind] for kind in kinds)})"
        exits = dict(self.exits[-1] if self.exits else {"system.return": []})
        if shape == "for":
            exits |= {"system.break": kinds, "system.continue": kinds}
        elif shape == "scope":
            exits["system.leave"] = kinds
        self.exits.append(exits if dialect == "system" else {})
        may_jump = bool(self.exits[-1])
        if shape == "for":
            counter, carried = self.name(), [(self.name(), kind) for kind in kinds]
            bounds = f"{counter} = {self.constant(0)} to {self.below(5)} step {self.constant(1)}"
            inits = ", ".join(f"{name} = {self.pick(kind, lasting=True)}" for name, kind in carried)
            carry = f"carry({inits})" if dialect == "system" else f"iter_args({inits}) {types}"
            self.lines.append(f"{head} {bounds} {carry} {{")
            self.loops += 1
            self.body(depth, kinds, dialect, [(counter, "index"), *carried])
            self.loops -= 1
        else:
            self.lines.append(f"{head} {self.condition() if shape == 'if' else ''} {types} {{")
            self.body(depth, kinds, dialect, may_jump=may_jump)
            if shape == "if":
                self.lines.append("else {")
                self.body(depth, kinds, dialect)
        self.exits.pop()
        self.visible += zip(results, kinds, strict=True)
