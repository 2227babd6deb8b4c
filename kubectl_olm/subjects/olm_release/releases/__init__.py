"""Finds, downloads and parses the manifests of OLM's releases."""
