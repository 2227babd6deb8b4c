"""The checks that read the cluster. Those that need only two bundles are in catalogs/."""
