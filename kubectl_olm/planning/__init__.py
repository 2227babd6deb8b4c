"""Pure functions from a snapshot and a target to a plan."""
