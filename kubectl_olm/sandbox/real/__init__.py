"""What a sandbox needs to run OLM's own programs, as processes, where a cluster would run containers."""
