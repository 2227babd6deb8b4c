"""Runs a plan under a lock, with checkpoints, health gates and rollback."""
