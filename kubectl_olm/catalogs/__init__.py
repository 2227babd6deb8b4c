"""Packages, channels and bundles: reading them, predicting OLM's resolver, and comparing two bundles."""
