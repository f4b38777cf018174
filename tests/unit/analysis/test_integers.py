"""The integer analysis against the execution of random scalar programs, and what it must be able to prove."""

import operator
import random
from itertools import count, pairwise, product
from math import inf

import pytest
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Region

from pypto_ir.analysis.integers import Congruence, IntegerAnalysis
from pypto_ir.dialects.structure import Jump, as_branch, as_exit, as_loop, constant_of
from pypto_ir.dialects.system import control, scalars
from pypto_ir.interval import ANY, Interval

INDEX = IndexType()


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPS = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.DivSIOp: truncated,
    arith.RemSIOp: lambda a, b: a - b * truncated(a, b),
    arith.FloorDivSIOp: operator.floordiv,
    arith.CeilDivSIOp: lambda a, b: -(-a // b),
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.XOrIOp: operator.xor,
}
PREDICATES = dict(zip(("eq", "ne", "slt", "sle", "sgt", "sge"), ("eq", "ne", "lt", "le", "gt", "ge"), strict=True))


class Builder:
    def __init__(self, block):
        self.block = block

    def add(self, op):
        self.block.add_op(op)
        return op.results[0] if op.results else None

    def value(self, value):
        return self.add(arith.ConstantOp.from_int_and_width(value, INDEX)) if isinstance(value, int) else value

    def __call__(self, kind, *operands):
        return self.add(kind(*map(self.value, operands)))

    def compare(self, a, predicate, b):
        return self.add(arith.CmpiOp(self.value(a), self.value(b), predicate))

    def nest(self, kind, operands, results, *argument_counts):
        blocks = [Block(arg_types=[INDEX] * each) for each in argument_counts]
        operands, regions = list(map(self.value, operands)), [Region(block) for block in blocks]
        self.block.add_op(op := kind.create(operands=operands, result_types=[INDEX] * results, regions=regions))
        return op, *map(Builder, blocks)

    def leave(self, kind, *values):
        self.add(kind.create(operands=list(map(self.value, values))))


def program(arguments):
    block = Block(arg_types=[INDEX] * arguments)
    control.ScopeOp.create(regions=[Region(block)])
    return Builder(block), *block.args


def fill(rng, b, values, cells, depth, carried=None):
    """Add random statements, and return the values that are then in scope."""
    values = list(values)

    def pick():
        return rng.choice(values[-5:] if rng.random() < 0.6 else values) if rng.random() < 0.7 else rng.randint(-2, 8)

    def condition():
        test = b.compare(pick(), rng.choice(list(PREDICATES)), pick())
        return b(rng.choice([arith.AndIOp, arith.OrIOp]), test, condition()) if rng.random() < 0.2 else test

    for _ in range(rng.randint(2, 6)):
        choice = rng.random() * (1 if depth else 0.7)
        if choice < 0.5:
            values.append(b(rng.choice([*OPS, arith.AddiOp, arith.AddiOp, arith.SubiOp]), pick(), pick()))
        elif choice < 0.57:
            values.append(b(arith.SelectOp, condition(), pick(), pick()))
        elif choice < 0.61:
            b.add(scalars.SetCellOp(cells=cells, position=0, value=b.value(pick())))
        elif choice < 0.65:
            values.append(b.add(scalars.GetCellOp(cells=cells, position=0)))
        elif choice < 0.7 and carried is not None:
            _, then, otherwise = b.nest(control.IfOp, [condition()], 0, 0, 0)
            then.leave(rng.choice([control.BreakOp, control.ContinueOp]), *(pick() for _ in range(carried)))
            otherwise.leave(control.YieldOp)
        elif 0.7 <= choice < 0.83:
            op, *sides = b.nest(control.IfOp, [condition()], 1, 0, 0)
            for side in sides:
                side.leave(control.YieldOp, rng.choice(fill(rng, side, values, cells, depth - 1, carried)[-4:]))
            values += op.results
        elif choice >= 0.83:
            inits, step = [pick() for _ in range(rng.randint(0, 3))], rng.choice([1, 1, 2, 3, -1, pick()])
            op, body = b.nest(control.ForOp, [pick(), pick(), step, *inits], len(inits), len(inits) + 1)
            inner = fill(rng, body, [*values, *body.block.args], cells, depth - 1, len(inits))
            stepped = [body(arith.AddiOp, it, pick()) for it in body.block.args[1:]]
            body.leave(control.YieldOp, *(rng.choice([it, rng.choice(inner[-6:])]) for it in stepped))
            values += op.results
    return values


def execute(block, state, observe):
    """Run a block, and return the exit that it takes. Overflow, which the analysis assumes away, ends the run."""
    for op in block.ops:
        observe(op, state)
        if leaving := as_exit(op):
            return leaving, [state[value] for value in leaving.values]
        operands = [state[value] for value in op.operands]
        if branch := as_branch(op):
            leaving, results = execute(branch.then if operands[0] else branch.otherwise, state, observe)
            if leaving.destination is not op:
                return leaving, results
        elif loop := as_loop(op):
            results, state[op] = operands[3:], []
            for counter in range(*operands[:3]):
                state.update(zip(loop.body.args, [counter, *results], strict=True))
                leaving, results = execute(loop.body, state, observe)
                state[op].append({value: state[value] for value in loop.body.args})
                if leaving.jump is Jump.OUT:
                    break
        elif isinstance(op, arith.CmpiOp):
            results = [int(getattr(operator, list(PREDICATES.values())[op.predicate.value.data])(*operands))]
        elif isinstance(op, arith.SelectOp):
            results = [operands[1 if operands[0] else 2]]
        elif isinstance(op, scalars.MakeCellsOp | scalars.GetCellOp):
            results = [operands[0][0] if operands else [0]]
        elif isinstance(op, scalars.SetCellOp):
            operands[0][0], results = operands[-1], []
        else:
            results = [OPS[type(op)](*operands) if operands else constant_of(op.results[0])]
            if abs(results[0]) > 2**40:
                raise OverflowError
        state.update(zip(op.results, results, strict=True))
    return None, []


@pytest.mark.parametrize("seed", range(60))
def test_every_answer_holds_on_every_run(seed):
    rng = random.Random(seed)
    b, *arguments = program(3)
    cells = b.add(scalars.MakeCellsOp.create(result_types=[scalars.CellsType(scalars.CellsSpec(1, INDEX))]))
    values = arguments
    for _ in range(3):
        values = fill(rng, b, values, cells, depth=2)
    integers = IntegerAnalysis(dict(zip(arguments, [ANY, Interval(0, inf), Interval(1, 6)], strict=True)))
    answers, views = {}, {}

    def holds(key, form, at, number):
        if key not in answers:
            answers[key] = integers.range(form(), at), integers.congruence(form())
        (low, high), (residue, modulus) = answers[key]
        assert low <= number <= high
        assert (number % modulus if modulus else number) == residue

    def observe(op, state):
        if next(steps) > 400:
            raise OverflowError
        used = [value for value in op.operands if value.type == INDEX]
        for a in used:
            holds((op, a), lambda a=a: a, op, state[a])
        for a, c in pairwise(used):
            holds((op, a, c), lambda a=a, c=c: integers.form(a) - integers.form(c), op, state[a] - state[c])
        if op.prev_op is None and (loop := as_loop(op.parent_op())):
            then = views.get(op) or views.setdefault(op, integers.earlier(loop))
            for trip, a in product(state[loop.op][-3:], loop.body.args):
                holds((a, "earlier"), lambda a=a: integers.form(a) - then.form(a), op, state[a] - trip[a])

    for _ in range(12):
        steps, inputs = count(), (rng.randint(-9, 9), rng.randint(0, 9), rng.randint(1, 6))
        try:
            execute(b.block, dict(zip(arguments, inputs, strict=True)), observe)
        except (ZeroDivisionError, ValueError, OverflowError):  # a zero divisor or step is a fault
            continue
    assert answers


def test_a_counter_divided_by_its_run_time_step_is_the_trip():
    b, n, step = program(2)
    op, body = b.nest(control.ForOp, [0, n, step], 0, 1)
    quotient, integers = body(arith.DivSIOp, body.block.args[0], step), IntegerAnalysis()
    assert integers.form(quotient) == integers.trip(as_loop(op))
    assert integers.range(body(arith.RemSIOp, quotient, 2)) == (0, 1)
    assert integers.range(integers.form(quotient) - integers.earlier(as_loop(op)).form(quotient)) == (1, inf)


def test_a_guard_bounds_a_tail_only_where_it_holds():
    b, i, n = program(2)
    tail = b(arith.MinSIOp, b(arith.SubiOp, n, i), 64)
    _, then, otherwise = b.nest(control.IfOp, [b.compare(i, "slt", n)], 0, 0, 0)
    then.leave(control.YieldOp)
    otherwise.leave(control.YieldOp)
    places = (then.block.last_op, otherwise.block.last_op, None)
    assert [IntegerAnalysis().range(tail, at) for at in places] == [(1, 64), (-inf, 0), (-inf, 64)]


def test_the_last_of_a_rounded_up_count_of_tiles_is_not_empty():
    b, n = program(1)
    _, body = b.nest(control.ForOp, [0, b(arith.DivSIOp, b(arith.AddiOp, n, 63), 64), 1], 0, 1)
    start, integers = body(arith.MuliOp, body.block.args[0], 64), IntegerAnalysis({n: Interval(0, inf)})
    assert integers.range(body(arith.SubiOp, n, start)) == (1, inf)
    assert integers.congruence(body(arith.AddiOp, start, 5)) == Congruence(5, 64)


def test_a_queue_of_carried_values_keeps_the_range_of_its_head():
    b, n = program(1)
    op, body = b.nest(control.ForOp, [0, n, 1, 0, 0, 0, 0], 4, 5)
    counter, *queue = body.block.args
    body.leave(control.YieldOp, *queue[1:], body(arith.RemSIOp, counter, 3))
    assert IntegerAnalysis().range(op.results[0]) == (0, 2)


def test_a_chain_longer_than_the_stack_is_followed():
    b, n = program(1)
    value = n
    for _ in range(3000):
        value = b(arith.AddiOp, value, 1)
    assert IntegerAnalysis().form(b(arith.SubiOp, value, n)).constant == 3000


@pytest.mark.parametrize(("factor", "expected"), [(2**60, (0, 7 * 2**60)), (2**61, ANY)])
def test_a_product_that_may_wrap_is_unknown(factor, expected):
    b, n = program(1)
    assert IntegerAnalysis({n: Interval(0, 7)}).range(b(arith.MuliOp, n, factor)) == expected
