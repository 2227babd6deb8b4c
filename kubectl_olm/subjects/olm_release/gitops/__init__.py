"""Manifests for another tool to apply, where this one must not write."""
