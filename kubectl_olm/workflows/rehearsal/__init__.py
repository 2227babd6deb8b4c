"""An upgrade and its rollback, run on a throwaway copy of a cluster."""
