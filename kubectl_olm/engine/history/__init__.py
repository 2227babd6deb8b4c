"""The record of runs, their checkpoints and the lock, all kept in the cluster."""
