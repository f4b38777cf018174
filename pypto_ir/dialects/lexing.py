"""xDSL's MLIR lexer, made quicker on common tokens and safe on any string literal."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

_COMMON_TOKENS = {
    MLIRTokenKind.COMMA: ",",
    MLIRTokenKind.PERCENT_IDENT: r"%(?:[0-9]+|[a-zA-Z$._-][a-zA-Z0-9$._-]*)",
    MLIRTokenKind.BARE_IDENT: r"[a-zA-Z_][a-zA-Z0-9_$.]*",
    MLIRTokenKind.INTEGER_LIT: r"[0-9]{1,99}+(?![0-9.x])",
    MLIRTokenKind.EQUAL: "=",
    MLIRTokenKind.COLON: ":",
    MLIRTokenKind.L_SQUARE: r"\[",
    MLIRTokenKind.R_SQUARE: r"\]",
    MLIRTokenKind.L_PAREN: r"\(",
    MLIRTokenKind.R_PAREN: r"\)",
    MLIRTokenKind.LESS: "<",
    MLIRTokenKind.GREATER: ">",
    MLIRTokenKind.ARROW: "->",
    MLIRTokenKind.STRING_LIT: r'"[^"\\\n\v\f]*+"',
}
_KINDS = list(_COMMON_TOKENS)
_NEXT_COMMON = re.compile(rf"(?:\s++|//[^\n]*+)*+(?:{'|'.join(f'({it})' for it in _COMMON_TOKENS.values())})", re.ASCII)
_NEXT_STRAY = re.compile(r"(?:\s++|//[^\n]*+)*+[%@^!#]?([^\s!-~])", re.ASCII)
_NEXT_BARE_PREFIX = re.compile(r"(?:\s++|//[^\n]*+)*+([%^!#])(?![a-zA-Z0-9$._-])", re.ASCII)
# The quantifiers are possessive. xDSL's own pattern takes exponential time to reject a string that is not closed.
_STRING = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


def _unless_too_long(token: MLIRToken) -> MLIRToken:
    if token.kind is MLIRTokenKind.INTEGER_LIT:
        try:
            str(token.kind.get_int_value(token.span))  # Python reads any hex number, but may not print it
        except ValueError:
            raise ParseError(token.span, "this integer has thousands of digits; use a smaller one") from None
    return token


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        match = _NEXT_COMMON.match(self.input.content, self.pos)
        if match is None:
            if stray := _NEXT_STRAY.match(self.input.content, self.pos):
                cause = f"the character {stray[1]!r} (U+{ord(stray[1]):04X}) is outside a string or a comment"
                raise ParseError(Span(*stray.span(1), self.input), f"{cause}; use printable ASCII here")
            if bare := _NEXT_BARE_PREFIX.match(self.input.content, self.pos):
                fix = "start a comment with `//`, and give Python as a .py file" if bare[1] == "#" else "add one"
                raise ParseError(Span(*bare.span(1), self.input), f"`{bare[1]}` is not followed by a name; {fix}")
            return _unless_too_long(super().lex())
        group = match.lastindex or 0
        start, self.pos = match.span(group)
        return Token(_KINDS[group - 1], Span(start, self.pos, self.input))

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        match = _STRING.match(self.input.content, start_pos)
        if match is None:
            message = r"this string is not closed on its line, or has an escape other than \n, \t, \\, \" and \XX"
            raise ParseError(Span(start_pos, self.pos, self.input), message)
        self.pos = match.end()
        literal = StringLiteral(start_pos, self.pos, self.input)
        # xDSL prints text outside ASCII as escapes, and would read those back as bytes.
        try:
            literal.bytes_contents.decode()
        except UnicodeDecodeError:
            return Token(MLIRTokenKind.BYTES_LIT, literal)
        return Token(MLIRTokenKind.STRING_LIT, literal)
