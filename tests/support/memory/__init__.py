"""A cluster in memory, for the engine's fast tests. tests/contract compares it with a real API server."""
