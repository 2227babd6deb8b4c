"""A cluster as it once was: from a snapshot file, or from a dump."""
