"""Declaring kernels, the launch forms, and which launches share a compiled variant."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.dialects.system.kernel import SyncMode, kernels
from pypto_ir.frontend import kernel as frontend
from pypto_ir.language import pipeline
from pypto_ir.language.kernel import record_kernels
from pypto_ir.language.specialisation import TilingKeyField

Cell = pl.Tensor[[1], pl.DT_INT64]


def launched(launch, *args):
    """What a kernel writes to its first argument."""
    out = np.zeros(1, np.int64)
    launch(out, *args)
    return out[0]


@pytest.fixture
def translations(monkeypatch):
    """The settings of each translation."""
    seen, translate = [], frontend.translate_kernel
    monkeypatch.setattr(frontend, "translate_kernel", lambda *a, **k: seen.append(k) or translate(*a, **k))
    return seen


@pl.jit
def count_blocks(out: Cell):
    with pl.section_vector():
        if pl.get_block_idx() == 0:
            out[0] = pl.get_block_num()


def test_launch_forms():
    forms = [count_blocks, count_blocks[2], count_blocks[None, 3], count_blocks[object(), np.int64(4)]]
    assert [launched(form) for form in forms] == [1, 2, 3, 4]
    report = count_blocks[5](np.zeros(1, np.int64))
    assert (report.kernel, report.block_num, count_blocks.__name__) == ("count_blocks", 5, "count_blocks")


@pytest.mark.parametrize("configuration", [0, -1, 2.0, True, None, (), (None, "2"), (4, 2), (None, 1, {"Mode": 1})])
def test_wrong_launch_forms(configuration):
    with pytest.raises(ValueError, match=r"test_jit.py:\d+: error: .*count_blocks\[None, "):
        count_blocks[configuration]


class Key:
    Mode = TilingKeyField(bits=1, values=[1, 0])
    Rows = TilingKeyField(bits=2, values=[16, 64, 128])

    def is_valid(self, key):
        return key != (1, 128)


@pl.jit(tiling_key=Key, datatype={"x": "element", "y": "element"})
def specialised(out: Cell, x: pl.Ptr[pl.DT_UINT8], y: pl.Ptr[pl.DT_UINT8]):
    with pl.section_vector():
        out[0] = Mode * 1000 + Rows + (1 if element == pl.DT_BF16 else 0)


KEY, HALVES = {"Mode": 0, "Rows": 16}, {"x": pl.DT_FP16, "y": pl.DT_FP16}


def test_keys_and_datatypes_are_constants():
    assert launched(specialised[None, 1, KEY, HALVES], None, None) == 16
    brains = dict.fromkeys("xy", pl.DT_BF16)
    assert launched(specialised[None, 1, {"Rows": 64, "Mode": 1}, brains], None, None) == 1065


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ((), "takes a tiling key dict and a datatype dict"),
        ((KEY,), "takes a tiling key dict and a datatype dict"),
        (([0, 16], HALVES), "takes a tiling key dict"),
        (({"Mode": 0, "rows": 16}, HALVES), "is missing 'Rows' and has the unknown entry 'rows'"),
        (({"Mode": 0, "Rows": 2}, HALVES), r"cannot be 2; use one of \[16, 64, 128\]"),
        (({"Mode": 1, "Rows": 128}, HALVES), "is_valid` rejects"),
        ((KEY, {"x": pl.DT_FP16}), "is missing 'y'"),
        ((KEY, {"x": pl.DT_FP16, "y": pl.DT_FP32}), "both fp16 and fp32"),
        ((KEY, {"x": "fp16", "y": "fp16"}), "cannot be 'fp16'"),
    ],
)
def test_wrong_choices(choices, message):
    with pytest.raises(ValueError, match=message):
        specialised[None, 1, *choices]


def test_a_specialised_kernel_needs_its_values():
    with pytest.raises(ValueError, match="takes a tiling key dict"):
        launched(specialised, None, None)
    with pytest.raises(ValueError, match="has no IR until it gets a tiling key dict"):
        specialised.to_ir()
    assert [kernel.sym_name.data for kernel in kernels(specialised.to_ir(KEY, HALVES))] == ["specialised"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "has no fields"),
        ({"A": TilingKeyField(0, [0])}, "bits=0"),
        ({"A": TilingKeyField(2, [1, 1])}, "distinct"),
        ({"A": TilingKeyField(2, [True])}, "distinct integers"),
        ({"A": TilingKeyField(1, [1, 2, 3])}, "use bits=2"),
        ({"A": TilingKeyField(60, [0]), "B": TilingKeyField(5, [0])}, "65 bits"),
        ({"out": TilingKeyField(1, [0])}, "also a parameter"),
    ],
)
def test_wrong_keys(fields, message):
    with pytest.raises(ValueError, match=message):
        pl.jit(tiling_key=type("Key", (), fields))(count_blocks)


def test_variants(translations):
    @pl.jit
    def sizes(out: Cell, x: pl.Tensor[[pl.DYNAMIC, pl.STATIC, ...], pl.DT_INT64, pl.Input]):
        with pl.section_vector():
            out[0] = x.shape[0] * 100 + x.shape[1] * 10 + x.shape[-1]

    assert not translations
    for shape, expected, count in [((1, 2), 122, 1), ((3, 2), 322, 1), ((3, 4), 344, 2), ((1, 2, 5), 125, 3)]:
        assert (launched(sizes[2], np.zeros(shape, np.int64)), len(translations)) == (expected, count)
    x = np.zeros((1, 2), np.int64)
    with pypto_ir.options(checks="strict", cores=2):
        launched(sizes, x)
    assert len(translations) == 3
    with pypto_ir.options(sync="complete"):
        launched(sizes, x)
    sizes(x[0, 1:], x)
    assert [(t["sync"], t["overlapping"]) for t in translations[3:]] == [
        (SyncMode.complete, ()),
        (SyncMode.keep, ((0, 1),)),
    ]
    with pytest.raises(ValueError, match="`x` gets its STATIC dimensions"):
        sizes.to_ir()
    (kernel,) = kernels(sizes.to_ir(shapes={"x": [9, 8, 7]}))
    assert kernel.body.block.args[1].type.data.shape == (None, 8, 7)


def test_options_reach_the_ir():
    def settings(**options):
        (kernel,) = kernels(pl.jit(**options)(count_blocks).to_ir())
        return kernel.sym_name.data, kernel.setting("auto_mutex"), kernel.setting("sync")

    assert settings(arch="a5", compile_timeout=5, sanitizer=True) == ("count_blocks", True, SyncMode.keep)
    assert settings(name="other", auto_mutex=False, auto_sync=True) == ("other", False, SyncMode.complete)
    with pypto_ir.options(sync="replace"):
        assert settings(auto_sync=True)[2] is SyncMode.replace
    with pytest.raises(TypeError, match="no option `auto_mutx`"):
        pl.jit(auto_mutx=True)
    with pytest.raises(ValueError, match="arch='a9' is not modelled"):
        settings(arch="a9")
    with pytest.raises(TypeError, match=r"pass a pl\.pipeline\.PipelineConfig"):
        settings(pipeline=pipeline.PipelineConfig)


def test_host_functions_pass_through():
    def test_function(case, size: int, data: "np.ndarray", later: "Undefined"):
        pass

    with record_kernels() as defined:
        assert pl.jit()(test_function) is test_function
        kernel = pl.jit(count_blocks)
    assert defined == [kernel]


def test_names_are_those_of_the_decoration():
    made = []
    for size in (1, 2):
        dtype = pl.DT_INT64

        @pl.jit
        def kernel(out: "Cell", x: "pl.Tensor[[size], dtype]"):
            with pl.section_vector():
                out[0] = plus_ten(size)  # noqa: B023

        made.append(kernel)

    def plus_ten(value):
        return value + 10

    assert [launched(kernel, np.zeros(size, np.int64)) for size, kernel in enumerate(made, 1)] == [11, 12]


def test_in_a_class_and_under_other_decorators():
    def logged(function):
        return functools.wraps(function)(lambda *args: function(*args))

    def house_style(function):
        value = "not the kernel's"
        return pl.jit(function, name=value[:3])

    value = 7

    class Operator:
        @house_style
        @staticmethod
        def kernel(out: Cell):
            with pl.section_vector():
                out[0] = value

    assert launched(Operator().kernel[1]) == launched(logged(Operator.kernel)) == 7


@dataclass
class Good:
    size: int


@dataclass
class Textual:
    name: str


@dataclass
class Long:
    table: "int[2049]"


@pytest.mark.parametrize(
    ("annotation", "error", "message"),
    [
        (pl.DT_FP16, TypeError, "cannot be fp16"),
        (pl.Tensor, TypeError, "'Tensor' is not a kernel type"),
        ("Missing", TypeError, "NameError"),
        ("pl.Tensor[[0], pl.DT_FP16]", ValueError, "0 is not a dimension"),
        ("pl.Tensor[[..., 4], pl.DT_FP16]", ValueError, "put it last"),
        ("pl.Tensor[[4], pl.DT_FP16, pl.ZN]", ValueError, "layout ZN"),
        ("pl.Tensor[4, 4]", TypeError, "not a tensor's shape"),
        ("pl.Ptr[np.float16]", TypeError, "not an element type"),
        (Textual, TypeError, "`Textual.name` is a str"),
        (Long, ValueError, "length 2049"),
        (Good, TypeError, "tiling parameter last"),
    ],
)
def test_wrong_annotations_surface_at_the_launch(annotation, error, message):
    @pl.jit
    def kernel(
        wrong: annotation,
        out: Cell,
    ):
        pass

    with pytest.raises(error, match=message) as caught:
        kernel(None, None)
    assert caught.value.findings[0].locations[0].excerpt() in ("wrong: annotation,", "out: Cell,")
