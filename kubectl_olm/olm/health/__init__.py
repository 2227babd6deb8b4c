"""Which OLM is installed, and whether it is healthy."""
