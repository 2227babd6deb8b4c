"""A release, fitted to one cluster."""
