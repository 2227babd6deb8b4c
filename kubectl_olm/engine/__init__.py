"""Plans a change, runs it and undoes it, for any subject."""
