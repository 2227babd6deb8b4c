"""Takes a snapshot of a cluster that is safe to share."""
