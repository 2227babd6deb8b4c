"""The nouns that every other package shares. Kubernetes objects stay plain dicts."""
