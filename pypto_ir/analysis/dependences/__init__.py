"""What the passes that place sync know: which accesses conflict, and which of those the sync so far orders.

verify-sync must not use this package, so that it cannot share a mistake with those passes.
"""
