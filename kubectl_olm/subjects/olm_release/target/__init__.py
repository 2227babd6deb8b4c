"""Works out the objects that an install or an upgrade is to write."""
