"""Runs OLM's real controllers in the sandbox, as processes where a cluster would run containers."""
