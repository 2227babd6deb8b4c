"""Reads bundles and catalogs from OCI registries, with no container runtime."""
