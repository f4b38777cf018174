"""Run xDSL's pattern driver so that new ops keep a source location."""

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Operation, Region
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, PatternRewriteWalker, RewritePattern


class _Locating(RewritePattern):
    def __init__(self, pattern: RewritePattern) -> None:
        self._pattern = pattern
        self._location: LocationAttr = UnknownLoc()

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self._location = op.location
        self._pattern.match_and_rewrite(op, rewriter)

    def locate(self, new: Operation) -> None:
        for op in new.walk():
            if isinstance(op.location, UnknownLoc):
                op.location = self._location


def apply_patterns(region: Region, pattern: RewritePattern) -> None:
    """Rewrite until nothing changes. An op that is inserted without a location gets that of the op that matched."""
    locating = _Locating(pattern)
    listener = PatternRewriterListener(operation_insertion_handler=[locating.locate])
    PatternRewriteWalker(locating, listener=listener).rewrite_region(region)
