"""A package's upgrade graph: where it is read, and the way that OLM takes through it."""
