"""A native loop that transposes a matrix in squares, several times as fast as a copy of single elements."""

from __future__ import annotations

from functools import cache

from pypto_ir.sim.llvm.jit import machine_code

SIDE = 8


def _text(bits: int) -> str:
    """Return the IR of an inner loop that goes along one band of squares. It takes the two pitches as its strides."""
    row, lines = f"<{SIDE} x i{bits}>", []
    for at in range(SIDE):
        lines += [
            f"%down{at} = mul i64 %source.pitch, {at}",
            f"%from{at} = getelementptr i8, ptr %source, i64 %down{at}",
            f"%r0.{at} = load {row}, ptr %from{at}, align 1",
        ]
    # Three rounds of interleaving row i with row i + 4 transpose the square.
    for stage in range(3):
        for at in range(SIDE):
            first = at % 2 * SIDE // 2
            order = ", ".join(f"i32 {first + lane // 2 + lane % 2 * SIDE}" for lane in range(SIDE))
            pair = f"{row} %r{stage}.{at // 2}, {row} %r{stage}.{at // 2 + SIDE // 2}"
            lines.append(f"%r{stage + 1}.{at} = shufflevector {pair}, <{SIDE} x i32> <{order}>")
    for at in range(SIDE):
        lines += [
            f"%across{at} = mul i64 %target.pitch, {at}",
            f"%to{at} = getelementptr i8, ptr %target, i64 %across{at}",
            f"store {row} %r3.{at}, ptr %to{at}, align 1",
        ]
    body = "\n".join(lines)
    return f"""
define void @run(ptr %addresses, ptr %sizes, ptr %strides, ptr %data) {{
entry:
  %ends = load [2 x ptr], ptr %addresses
  %pitches = load [2 x i64], ptr %strides
  %count = load i64, ptr %sizes
  %source.start = extractvalue [2 x ptr] %ends, 0
  %target.start = extractvalue [2 x ptr] %ends, 1
  %source.pitch = extractvalue [2 x i64] %pitches, 0
  %target.pitch = extractvalue [2 x i64] %pitches, 1
  br label %square
square:
  %done = phi i64 [0, %entry], [%next, %square]
  %source.offset = mul i64 %done, %source.pitch
  %source = getelementptr i8, ptr %source.start, i64 %source.offset
  %target = getelementptr i{bits}, ptr %target.start, i64 %done
  {body}
  %next = add i64 %done, {SIDE}
  %more = icmp ult i64 %next, %count
  br i1 %more, label %square, label %exit
exit:
  ret void
}}"""


@cache
def transposing_loop(itemsize: int) -> int:
    text = _text(8 * itemsize)
    return machine_code(text, lambda: text).address()
