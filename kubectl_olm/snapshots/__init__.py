"""Takes a snapshot that can be handed to a stranger."""
