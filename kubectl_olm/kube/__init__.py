"""Kubernetes objects, which stay plain dicts, and the ways to read and write them."""
