"""A cluster in memory, for the engine's fast tests. tests/contract holds it to a real API server."""
