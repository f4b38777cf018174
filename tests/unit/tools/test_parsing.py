import random

import pytest
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

from pypto_ir import KernelError
from pypto_ir.dialects.lexing import Lexer
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.parsing import MAX_NESTING, MAX_TEXT_SIZE, parse_module, print_module
from pypto_ir.dialects.verification import verify_module

PROGRAM = """\
interp.program @"核"(%x: !tile.tensor<8x64xfp32> as "输入", %n: index) kind = vector {
  system.core vector {
    %one = arith.constant 1 : index
    %t = interp.tile 0, [8, 64] : !tile.buf<8x64xfp32, Vec, ND>
    system.for %i = %one to %n step %one {
      interp.issue MTE2 tile.load %t, %x, [%i, 0]
      interp.issue S system.printf "第 %d\\n", args = [%i] loc("内核 一.py":7:3)
    }
  }
}
"""


def checked(text):
    module = parse_module(text, "in.mlir")
    verify_module(module)
    return module


def refusal(text):
    with pytest.raises(KernelError) as caught:
        checked(text)
    (finding,) = caught.value.findings
    assert "\n" not in finding.message
    return finding.locations[0].line, finding.message


def places(module):
    return [(op.name, str(source_of(op))) for op in module.walk()]


def test_every_op_has_its_own_line():
    module = checked(PROGRAM)
    assert places(module)[4:] == [
        ("interp.tile", "in.mlir:4"),
        ("system.for", "in.mlir:5"),
        ("interp.issue", "in.mlir:6"),
        ("tile.load", "in.mlir:6"),
        ("interp.issue", "内核 一.py:7"),
        ("system.printf", "内核 一.py:7"),
        ("system.yield", "in.mlir:5"),
    ]
    assert all("unknown" not in str(op.location) for op in module.walk())


@pytest.mark.parametrize("generic", [False, True])
def test_text_outside_ascii_survives_printing(generic):
    module = checked(PROGRAM)
    text = print_module(module, locations=True, generic=generic)
    again = checked(text)
    assert print_module(again, locations=True, generic=generic) == text
    assert places(again) == places(module)
    program = again.body.block.first_op
    assert (program.sym_name.data, program.arg_names.data[0].data) == ("核", "输入")
    assert [op.format_str for op in again.walk() if op.name == "system.printf"] == ["第 %d\n"]


def test_crlf_bom_and_tabs_change_nothing():
    windows = ("\ufeff" + PROGRAM.replace("\n", " // 注释\r\n").replace("  ", "\t")).encode()
    assert print_module(checked(windows)) == print_module(checked(PROGRAM))
    assert places(checked(windows)) == places(checked(PROGRAM))


def nested(depth):
    return "builtin.module {\n" * depth + "}\n" * depth


def test_nesting_up_to_the_limit_works():
    assert print_module(checked(nested(MAX_NESTING))).count("builtin.module") == MAX_NESTING


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (nested(5000), MAX_NESTING + 1, f"limit is {MAX_NESTING}"),
        ('\n"test.op"() {a = ' + "[" * 50_000, 2, "nested too deeply"),
        ('\n"test.op"() {a = "' + "x" * 500 + "\n", 2, "not closed"),
        (b"\n\n\xff\xfe", 3, "not UTF-8"),
        ("§", 1, "U+00A7"),
        ("system.kernel @k() {\n  pipe.barrier V\n", 1, "closing `}`"),
        ('system.kernel @k() {\n  "pipe.barrier"() : () -> ()\n}', 2, "property 'pipe'"),
        ("%a = arith.constant 1 : index\nsystem.kernel @k() {\n  %b = arith.addi %a, %a : index\n}", 3, "dominate"),
        ('"test.op"(%a) : (index) -> ()\nbuiltin.module {\n  %a = arith.constant 1 : index\n}', 1, "dominate"),
        ("\n%a = arith.addi %a, %a : index", 2, "dominate"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_bad_text_is_located(text, line, words):
    found_line, message = refusal(text)
    assert found_line == line and words in message


def test_size_limit():
    assert "64 MiB" in refusal(b" " * (MAX_TEXT_SIZE + 1))[1]


def test_dominance_between_blocks():
    diamond = """func.func @f(%c: i1) {{
      %a = arith.constant 1 : index
      cf.cond_br %c, ^left, ^join
    ^left:
      %b = arith.constant 2 : index
      cf.br ^join
    ^join:
      %sum = arith.addi %a, {} : index
      func.return
    }}"""
    checked(diamond.format("%a"))
    assert refusal(diamond.format("%b"))[0] == 8


def tokens(kind, text):
    lexer, found = kind(Input(text, "")), []
    while (token := lexer.lex()).kind is not MLIRTokenKind.EOF:
        found.append((token.kind, token.text))
    return found


def test_tokens_are_those_of_xdsl():
    text = (
        PROGRAM.replace("第", "")
        + '0x1F 0xi8 12.5e3 10x20 -3 -> %0#1 %a-b ^bb0 {-# #-} "a\\22\\FF" // "note\n... 7. a.b$c'
    )
    assert tokens(Lexer, text) == tokens(MLIRLexer, text)


def test_mutated_text_gives_a_result_or_a_located_error():
    rng, refused = random.Random(0), 0
    for source in (PROGRAM, print_module(checked(PROGRAM), generic=True)):
        words = source.split(" ")
        for _ in range(200):
            mutant = list(words)
            mutant[rng.randrange(len(words))] = rng.choice([*words, "", "-1", "[]", "9" * 30])
            try:
                print_module(checked(" ".join(mutant)))
            except KernelError as error:
                refused += 1
                assert error.findings[0].locations[0].line > 0
    assert refused > 100
