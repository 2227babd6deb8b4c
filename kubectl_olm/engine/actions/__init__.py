"""What a step can do. Each action is one object."""
