"""Valid declarations and launches of kernels in both languages, with a part or two replaced by anything."""

import ast
import random

_PRO = """\
@dataclasses.dataclass
class Data:
    rows: int
    scale: float
    sizes: 'int[2]'
class Key:
    Mode = TilingKeyField(bits=2, values=[0, 1, 2])
    def is_valid(self, key):
        return True
KIND = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec, valid_shape=[8, 8], pad=0)
@pl.vector_function(mode='simd')
def nothing():
    pass
@pl.pipeline.stage
def copy(tile, x, out):
    pl.load(tile, x, [0, 0])
    pl.store(out, tile, [0, 0])
@pl.jit(arch='a5', auto_mutex=True, auto_sync=True, multi_buffer=1, name='k', tiling_key=Key, datatype={'x': 'T'})
def kernel(x: 'pl.Tensor[[pl.DYNAMIC, 8], T]', out: pl.Tensor[[8, pl.STATIC], pl.DT_FP32, pl.ND, pl.Output],
           p: pl.Ptr[pl.DT_FP16], n: pl.Scalar[pl.DT_INT32], f: pl.DT_FP32, data: Data):
    with pl.section_vector():
        copy(pl.make_tile(KIND), x, out)
        pl.printf('%d %d %f', n + Mode, data.rows, f)
kernel[None, 1, {'Mode': 1}, {'x': pl.DT_FP32}](ones(8, 8), ones(8, 8), None, 3, 0.5, Data(1, 2.0, [3, 4]))
"""
_IR = """\
@pl.jit(pipeline=None, auto_sync=True)
def kernel(x: pl.Tensor[[8, ...], pl.DT_FP32], y: pl.Tensor[[16, 16], pl.DT_FP16, pl.NZ], n: int = 2, *, on: bool):
    with pl.section_vector():
        x[0, 0] = n
pl.pipeline.PipelineConfig(preload=[1, 2], sync_only=False)
kernel.to_ir(shapes={'x': [8, 8]})
kernel[2 - 1](ones(8, 8), y=None, on=True)
"""
_VALUES = """\
ROWS = value.dynamic('ROWS')
@value.jit.incore
def scale(x: value.Tensor[[8, 8], value.FP32], out: value.Out[value.Tensor[[8, 8], value.FP32]], f: value.FP32):
    value.store(value.load(x, [0, 0], [8, 8]) * f, [0, 0], out)
@value.jit
def main(x: value.Tensor[[ROWS, 8], value.FP32], out: value.InOut[value.Tensor], f: value.Scalar[value.FP32] = 2.0):
    scale(x, out, f)
main(ones(8, 8), ones(8, 8), 0.5, config=RunConfig(platform='a5sim'))
"""
_ANYTHING = [
    *("None", "True", "0", "1", "-1", "7", "2**31", "2**64", "10**400", "0.5", "1e400", "float('nan')", "1j", "..."),
    *(
        "''",
        "'x'",
        "'名 字'",
        "'a\\x00\\n'",
        "'\\ud800'",
        "'pl.Tensor['",
        "'int[0]'",
        "'int[9999]'",
        "b'x'",
        "int",
        "str",
    ),
    *("[]", "()", "{}", "[0]", "[8]", "[8, 8]", "[[8], 8]", "[None]", "[2**40, 2**40]", "[1] * 40", "{1}", "{1: 2}"),
    *("{'x': 1}", "{'x': [8]}", "range(3)", "iter([8])", "object()", "len", "lambda: 0", "list[int]", "int | None"),
    *("np.int64(8)", "np.float32(1)", "np.array(8)", "np.array([8, 8])", "ones(8, 8)", "ones(8, 8).T", "ones(0)"),
    *("np.float32", "pl", "pl.Tensor", "pl.Ptr", "pl.Tile", "pl.DYNAMIC", "pl.STATIC", "pl.NZ", "pl.DN", "pl.ZZ"),
    *("pl.Input", "pl.DT_BOOL", "pl.DT_INT4", "pl.DT_UINT64", "pl.DT_FP16", "pl.Tensor[[8], pl.DT_INT8]", "pl.add"),
    *("pl.MemorySpace.Acc", "pl.pipeline.PipelineConfig()", "value.Tensor", "value.INDEX", "value.dynamic('N')"),
]


def _places(tree):
    """Each expression outside the functions' bodies, as its holder and its field or position."""
    found, nodes = [], [tree]
    for node in nodes:
        for field, held in ast.iter_fields(node):
            if isinstance(node, ast.FunctionDef) and field == "body":
                continue
            for position, child in enumerate(held if isinstance(held, list) else [held]):
                if isinstance(child, ast.AST):
                    nodes.append(child)
                is_value = isinstance(child, ast.expr) and not isinstance(getattr(child, "ctx", 0), ast.Store)
                is_head = field == "func" or (field == "value" and isinstance(node, ast.Attribute | ast.Expr))
                if is_value and not is_head:
                    found.append((held, position) if isinstance(held, list) else (vars(node), field))
    return found


def declaring_script(seed):
    rng = random.Random(seed)
    tree = ast.parse(rng.choice([_PRO, _PRO, _PRO, _IR, _VALUES]))
    for _ in range(rng.choice([1, 1, 1, 2])):
        holder, key = rng.choice(_places(tree))
        holder[key] = ast.parse(rng.choice(_ANYTHING), mode="eval").body
    return ast.unparse(tree) + "\n"
