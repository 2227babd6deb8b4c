"""Pure functions on objects: comparing, merging, field ownership, schemas, dependencies."""
