"""Where releases come from, and how they are read."""
