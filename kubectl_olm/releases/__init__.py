"""Where releases come from, how they are read, and what is known about them."""
