"""Writes random expressions of a given shape and dtype. The twin rejects those whose valid shapes clash."""

from typing import NamedTuple

from support.random_values.twin import ROUNDINGS

TENSOR_SIZE = 160
VECTOR_DTYPES = ("FP32", "FP32", "FP16", "INT32")


class Kind(NamedTuple):
    rows: int
    cols: int
    dtype: str
    valid_rows: str
    valid_cols: str

    @property
    def shape(self):
        return [self.rows, self.cols]

    def whole(self):
        return self._replace(valid_rows=str(self.rows), valid_cols=str(self.cols))

    def transposed(self):
        return Kind(self.cols, self.rows, self.dtype, self.valid_cols, self.valid_rows)


class Expressions:
    def __init__(self, rng, platform):
        self.rng, self.tiles, self.accumulators, self.counters = rng, {}, {}, []
        self.float_factors = ("FP16", "BF16", "FP32", *["FP8E4M3FN"] * (platform == "a5sim"))

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def size(self, whole, scalar, ragged=0.7):
        """The text of a valid size: whole, constant, run-time, or different on each trip."""
        if not self.chance(ragged):
            return str(whole)
        varying = [f"pl.min({scalar} + {self.pick(7, 16)} * {it}, {whole})" for it in self.counters]
        varying += [f"{whole} - {whole // 4 - 1} * {it}" for it in self.counters]
        return self.pick(str(self.pick(1, 16, self.rng.randint(1, whole))), f"pl.min({scalar}, {whole})", *varying[-2:])

    def kind(self, dtype):
        rows, cols = self.pick(16, 32, 32, 48, 64), self.pick(32, 32, 32, 64)
        return Kind(rows, cols, dtype, self.size(rows, "m"), self.size(cols, "n", 0.3))

    def load(self, kind, memory=None):
        offsets = [self.pick(str(self.rng.randrange(32)), *(f"{it} * 8" for it in self.counters)) for _ in range(2)]
        valid = "" if kind == kind.whole() else f", valid_shape=[{kind.valid_rows}, {kind.valid_cols}]"
        place = f", target_memory=pl.Mem.{memory}" if memory else ""
        return f"pl.load({kind.dtype.lower()}, [{', '.join(offsets)}], {kind.shape}{valid}{place})"

    def narrowed(self, text, kind):
        return f"pl.set_validshape({text}, {kind.valid_rows}, {kind.valid_cols})"

    def factor(self, kind, side, depth):
        whole = kind.whole()
        match self.pick(*["load"] * 4, "moved", "narrowed", "panel", "transposed", "computed", "computed"):
            case "moved":
                moved = f"pl.move({self.load(self.pick(kind, whole), 'Mat')}, target_memory=pl.Mem.{side})"
                return self.pick(moved, self.narrowed(moved, kind))
            case "narrowed":
                return self.narrowed(self.load(whole, "Mat"), kind)
            case "panel":
                taller = kind._replace(rows=kind.rows + 32, valid_rows=f"{kind.valid_rows} + 32")
                return f"pl.slice({self.load(taller, 'Mat')}, {kind.shape}, [32, 0])"
            case "transposed" if kind.rows % 32 == 0:
                return f"pl.transpose_view({self.load(kind.transposed(), 'Mat')})"
            case "computed" if depth:
                return self.tile(kind, depth - 1)
        return self.load(kind, self.pick(None, "Mat"))

    def factors(self, kind, depth, may_transpose=True):
        dtype, inner = "INT8" if kind.dtype == "INT32" else self.pick(*self.float_factors), self.pick(32, 32, 64)
        valid = self.size(inner, "n", 0.3)
        lhs = Kind(kind.rows, inner, dtype, kind.valid_rows, valid)
        rhs = Kind(inner, kind.cols, dtype, self.pick(valid, str(inner)), kind.valid_cols)
        if may_transpose and self.chance(0.25):
            return f"{self.factor(lhs, 'Left', depth)}, {self.tile(rhs.transposed(), 0)}, b_trans=True"
        return f"{self.factor(lhs, 'Left', depth)}, {self.factor(rhs, 'Right', depth)}"

    def product(self, kind, depth):
        if self.chance(0.25):
            bias = self.load(kind._replace(rows=1, valid_rows="1"), self.pick(None, "Mat"))
            return f"pl.matmul_bias({self.factors(kind, depth, False)}, {bias})"
        if self.chance(0.2):
            return self.narrowed(f"pl.matmul({self.factors(kind.whole(), depth)})", kind)
        return f"pl.matmul({self.factors(kind, depth)})"

    def line(self, kind, side, depth):
        """One value for each row or column of a tile of this kind."""
        if side == "row" and self.chance(0.15):
            return self.tile(kind, depth)  # its first column counts
        name = self.pick("max", "min", *["sum"] * (kind.dtype == "FP32"))
        if kind.dtype == "INT32" and self.chance(0.4):
            name, kind = self.pick("argmax", "argmin"), kind._replace(dtype="FP32")
        line = f"pl.{side}_{name}({self.tile(kind, depth)})"
        across = "col" if side == "row" else "row"
        centred = f"pl.{across}_expand_sub({line}, pl.{across}_max({line}))"
        return self.pick(line, line, f"({line} * 2)", f"pl.maximum({line}, 1)", centred)

    def leaf(self, kind):
        named = [name for name, it in self.tiles.items() if it[:3] == kind[:3]]
        named += [f"({name} + 1)" for name, it in self.accumulators.items() if it[:3] == kind[:3]]
        if named and self.chance(0.7):
            name = self.pick(*named)
            return self.pick(name, name, self.narrowed(f"pl.fillpad({name})", kind))
        if kind == kind.whole() and kind.dtype in VECTOR_DTYPES and self.chance(0.1):
            return f"pl.full({kind.shape}, pl.{kind.dtype}, {self.pick(-1, 2)})"
        return self.load(kind)

    def cast(self, kind, depth):
        source = self.pick(*(it for it in (*VECTOR_DTYPES, "BF16", "INT8") if it != kind.dtype))
        text = self.tile(kind._replace(dtype=source), depth if source in VECTOR_DTYPES else 0)
        if "INT" not in kind.dtype or source not in ("FP32", "FP16"):
            return f"pl.cast({text}, pl.{kind.dtype})"
        return f"pl.cast({text} * 0.25, pl.{kind.dtype}, '{self.pick(*ROUNDINGS)}')"

    def tile(self, kind, depth):
        if not depth:
            return self.leaf(kind)
        if kind.dtype not in VECTOR_DTYPES:
            return self.cast(kind, depth - 1)

        def inner(kind=kind):
            return self.tile(kind, self.rng.randrange(depth))

        def other():
            return self.pick(inner, inner, lambda: inner(kind.whole()), lambda: self.pick("2", "-1"))()

        side, sign = self.pick("row", "col"), self.pick("+", "+", "-", "*")
        if self.chance(0.25):
            return self.on_tensors(kind, inner)
        match self.pick(*["product"] * 3, "binary", "binary", "unary", "expand", "expand", "cast", "shape", "shape"):
            case "product" if kind.dtype != "FP16":
                return self.product(kind, depth - 1)
            case "binary":
                return self.pick(
                    f"({inner()} {sign} {other()})", f"pl.{self.pick('max', 'min')}imum({inner()}, {other()})"
                )
            case "unary":
                name = self.pick("neg", "relu", *["abs"] * (kind.dtype != "INT32"))
                return self.pick(f"pl.{name}({inner()})", f"(3 - {inner()})")
            case "expand":
                name = self.pick("", "_add", "_sub", "_mul", "_max", "_min")
                return f"pl.{side}_expand{name}({inner()}, {self.line(kind, side, depth - 1)})"
            case "shape":
                return self.rearranged(kind, inner)
        return self.cast(kind, depth - 1)

    def on_tensors(self, kind, inner):
        """Broadcasts, gathers, comparisons and sorts."""
        is_float = kind.dtype != "INT32"
        match self.pick("broadcast", "gather", "columns", "compare", "select", "sort"):
            case "gather":
                ramp = f"pl.arange({self.pick(0, 3)}, [1, {kind.cols}], pl.INT32)"
                index = f"pl.minimum(pl.relu({self.load(kind._replace(dtype='INT32'))} * 3 + {ramp}), 15)"
                return f"pl.gather({inner(kind.whole())}, dim={self.pick(-1, 0)}, index={index})"
            case "columns" if kind.cols == 32:
                wide = kind._replace(cols=64, valid_cols=f"({kind.valid_cols}) * 2")
                return f"pl.gather({inner(wide)}, mask_pattern=pl.tile.MaskPattern.{self.pick('P0101', 'P1010')})"
            case "compare" if is_float:
                return f"pl.cmp({inner()}, {self.pick(inner, lambda: 1)()}, cmp_type={self.rng.randrange(6)})"
            case "select" if is_float:
                return f"pl.sel(pl.cmp({self.load(kind)}, 0, cmp_type={self.rng.randrange(6)}), {inner()}, {inner()})"
            case "sort" if kind.dtype == "FP32" and kind.cols == 32:
                records = f"pl.sort32({inner(kind.whole())}, pl.arange(0, [1, 32], pl.UINT32))"
                return self.narrowed(f"pl.gather({records}, mask_pattern=pl.tile.MaskPattern.P0101)", kind)
        return f"({inner()} {self.pick('+', '-', '*')} pl.{self.pick('row', 'col')}_max({inner()}))"

    def rearranged(self, kind, inner):
        match self.pick("transpose", "slice", "assemble", "concat", "reshape", "part", "fillpad"):
            case "transpose" if kind.rows % 32 == 0:
                return f"pl.transpose({inner(kind.transposed())})"
            case "slice" if kind.rows <= 32:
                taller = kind._replace(rows=kind.rows + 32, valid_rows=f"{kind.valid_rows} + 32")
                return f"pl.slice({inner(taller)}, {kind.shape}, [32, 0])"
            case "assemble" if kind.rows > 16:
                piece = Kind(16, 32, kind.dtype, self.size(16, "m"), "32")
                return self.narrowed(f"pl.assemble({inner(kind.whole())}, {inner(piece)}, [16, 0])", kind)
            case "concat" if kind.cols == 64:
                half = kind._replace(cols=32, valid_cols="32")
                return self.narrowed(f"pl.concat({inner(half)}, {inner(half)})", kind)
            case "reshape" if kind.cols == 32 and kind.rows % 32 == 0:
                wide = Kind(kind.rows // 2, 64, kind.dtype, f"({kind.valid_rows} + 1) // 2", "64")
                return self.narrowed(f"pl.reshape({inner(wide)}, {kind.shape})", kind)
            case "part":
                short = kind._replace(valid_rows=f"({kind.valid_rows}) // 2")
                return f"pl.part_{self.pick('add', 'mul', 'max', 'min')}({inner(short)}, {inner()})"
        ragged = kind._replace(valid_rows=self.size(kind.rows, "m"), valid_cols=self.size(kind.cols, "n"))
        return self.narrowed(f"pl.fillpad({inner(ragged)})", kind)
