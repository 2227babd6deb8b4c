"""Renders OLM as manifests for Argo CD or Flux to apply."""
