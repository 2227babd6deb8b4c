"""What a newer Kubernetes, or OLM v1, would break."""
