"""A real cluster: its kubeconfig, its credentials, and requests to its API server."""
