"""A kubectl plugin that upgrades, installs, removes and diagnoses Operator Lifecycle Manager."""

__version__ = "0.1.0"
