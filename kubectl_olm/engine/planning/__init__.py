"""From a goal and a snapshot to steps in order."""
