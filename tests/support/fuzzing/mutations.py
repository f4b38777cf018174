"""Small changes to valid text. Most keep its syntax, so that they reach the code behind the parser."""

import ast
import copy
import re

_TOKEN = re.compile(r'"[^"\n]*"|[%@^!#]?[A-Za-z_][\w.]*|%\d+|0x[0-9A-Fa-f]+|\d+(?:\.\d+)?|\S')
_NUMBERS = [str(it) for it in (0, 1, -1, 2, 3, 7, 16, 33, 255, 4096, 65536, 2**31, 2**40, 2**63, -(2**63), 2**64, 0.5)]
_NOISE = [*"()[]{}<>,:=?*-\"'\\\0\t\ufeff", "名", "...", "->"]
_EXPRESSIONS = [
    *_NUMBERS,
    *("None", "True", "''", "'名'", "b'x'", "()", "[]", "{}", "...", "1j", "1e400", "-0.0", "float('nan')", "10**30"),
    *("[0]", "[0, 0]", "[1, 2, 3]", "[[0, 0]]", "[None, None]", "[0.5, 1]", "[-1, -1]", "{1}", "{'a': 1}", "range(3)"),
    *("pl", "pl.range(4)", "int", "len", "lambda: 0", "2**10**9", "[0] * 10**10", "1 << 10**12", "10**5000"),
]
_WRAPPERS = (
    *("[X]", "[X, X]", "X[0]", "X[0, 0]", "X[1:]", "X[0:8, 0:8]", "X[::0]", "X[X]", "X[...]", "X()", "X.shape"),
    *("-X", "~X", "not X", "X + Y", "X // Y", "X % Y", "X * Y", "X << Y", "X / Y", "X @ Y", "X < Y", "X in Y"),
    *("X if Y else Z", "X and Y", "(X, Y)[Z]", "X[Y]", "X[Y:Z]", "X is None", "f'{X}'", "[i for i in X]", "[*X]"),
    *("min(X, Y)", "int(X)", "float(X)", "abs(X)", "len(X)", "pl.range(X, Y, Z)"),
)
_STATEMENTS = (
    *("if X: S", "if X: pass\nelse: S", "while X: S", "for i in pl.range(X): S", "with X: S", "S\nS", "return"),
    *("return X", "if X: return", "if X: break", "if X: continue", "N = X", "N += X", "N, N = X", "N[X] = Y", "del N"),
    *("if X: N = Y", "N.a = X", "with pl.section_cube(): S", "with pl.section_vector(): S", "try: S\nfinally: pass"),
)


def _kind(token):
    return "number" if token[0].isdigit() else ("word", "." in token) if token[0].isalpha() else token[0]


def mutate_tokens(text, rng, donor=""):
    """Replace a token by one of its kind, or else move, drop or repeat a token or a line."""
    if rng.random() < 0.15:
        lines = text.splitlines(keepends=True)
        taken = rng.choice(lines) if rng.random() < 0.4 else lines.pop(rng.randrange(len(lines)))
        lines.insert(rng.randrange(len(lines) + 1), rng.choice([taken, taken, ""]))
        return "".join(lines) or text
    tokens = list(_TOKEN.finditer(text))
    named = [token for token in tokens if len(token[0]) > 1 or token[0].isalnum()]
    keeps_kind = bool(named) and rng.random() < 0.85
    operands = [token for token in named if token[0][0] == "%" or token[0][0].isdigit()]
    old = rng.choice(rng.choice([named, operands or named]) if keeps_kind else tokens)
    if not keeps_kind:
        new = rng.choice(["", old[0] * 2, rng.choice(_NOISE), rng.choice(tokens)[0]])
    elif _kind(old[0]) == "number":
        new = rng.choice(_NUMBERS)
    elif shaped := list(re.finditer(r"(?<=x)\d+", old[0])):
        new = old[0][: shaped[0].start()] + rng.choice(_NUMBERS) + old[0][shaped[0].end() :]
    else:
        others = _TOKEN.findall(text if old[0][0] == "%" else text + donor)
        new = rng.choice(sorted({it for it in others if _kind(it) == _kind(old[0])}))
    return text[: old.start()] + new + text[old.end() :]


def mutate_number(text, rng):
    """Replace one integer, be it an address, a size or an id, in a type or outside one."""
    old = rng.choice(list(re.finditer(r"(?:(?<![\w%.])|(?<=\dx))\d+(?![\d.])", text)) or [re.match("", text)])
    return text[: old.start()] + rng.choice(_NUMBERS[:-1]) + text[old.end() :]


class _Replace(ast.NodeTransformer):
    def __init__(self, replacement):
        self._replacement = replacement

    def visit(self, node):
        return self._replacement(node) or self.generic_visit(node)


def mutate_tree(text, rng, vocabulary):
    """Change one statement, expression or call among `text`'s statements. `vocabulary` has the language's names."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    values = [it for it in nodes if isinstance(it, ast.expr) and not isinstance(getattr(it, "ctx", 0), ast.Store)]
    calls = [it for it in values if isinstance(it, ast.Call)]
    arguments = [it for call in calls for it in (*call.args, *(keyword.value for keyword in call.keywords))]
    names = [it.id for it in nodes if isinstance(it, ast.Name) and it.id not in ("pl", "pld", "vf")] or ["n"]

    def value():
        spelled = rng.choice(rng.choice([_EXPRESSIONS, _EXPRESSIONS, names, names, names, vocabulary]))
        fresh = ast.parse(spelled, mode="eval").body
        return copy.deepcopy(rng.choice(arguments)) if arguments and rng.random() < 0.2 else fresh

    def filled(template, old):
        def hole(node):
            if isinstance(node, ast.Expr) and getattr(node.value, "id", "") == "S":
                return copy.deepcopy(old)
            letter = node.id if isinstance(node, ast.Name) else ""
            if letter == "X" and isinstance(old, ast.expr):
                return copy.deepcopy(old)
            return ast.Name(rng.choice(names)) if letter == "N" else value() if letter in ("X", "Y", "Z") else None

        return _Replace(hole).visit(ast.parse(template)).body

    choice = rng.random()
    if choice < 0.25 or not values:
        old = rng.choice([it for it in nodes if isinstance(it, ast.stmt)])
        new = filled(rng.choice(_STATEMENTS), old)
    elif choice < 0.45 and calls:
        old = rng.choice(calls)
        new = copy.deepcopy(old)
        _mutate_call(new, rng, value, vocabulary, [it.arg for call in calls for it in call.keywords if it.arg])
    else:
        old = rng.choice(arguments if arguments and rng.random() < 0.6 else values)
        new = value() if rng.random() < 0.6 else filled(rng.choice(_WRAPPERS), old)[0].value
    return ast.unparse(ast.fix_missing_locations(_Replace(lambda node: new if node is old else None).visit(tree)))


def _mutate_call(call, rng, value, vocabulary, keywords):
    choice = rng.random()
    if choice < 0.5:
        call.func = ast.parse(rng.choice(vocabulary), mode="eval").body
    elif choice < 0.65:
        call.keywords.append(ast.keyword(rng.choice([*keywords, "dtype", "mode", None]), value()))
    elif choice < 0.75:
        call.args.append(value())
    elif choice < 0.9 and (given := call.keywords or call.args):
        given.pop(rng.randrange(len(given)))
    else:
        rng.shuffle(call.args)
