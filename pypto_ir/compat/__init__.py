"""Upstream's module names, resolved to ours."""
