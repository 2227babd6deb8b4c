"""OLM's controllers, played. The contract tests hold them to the real ones."""
