"""Subscriptions kept as files: reading and writing them, and how a cluster differs from them."""
