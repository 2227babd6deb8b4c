"""The repairs of `doctor --fix`."""
