"""Gathers what a planner needs from the cluster and the release source, and calls it."""
