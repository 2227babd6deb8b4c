"""Flags in, one call, text out."""

# The key of the global flags in click's Context.meta, which a command shares with its group.
GLOBALS = "kubectl_olm.flags"
