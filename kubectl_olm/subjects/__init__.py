"""The things that a run can change. None imports another."""
