"""Measures the plugin against plain kubectl, in one run on one sandbox. Run it with `make bench`."""
