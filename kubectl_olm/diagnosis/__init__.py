"""Pure functions from a snapshot to health and findings."""
