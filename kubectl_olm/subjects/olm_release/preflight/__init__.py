"""Whether a release suits a cluster."""
