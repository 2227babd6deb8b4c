"""What OLM's objects mean."""
