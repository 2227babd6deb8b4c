"""What each command does with its flags: it calls a workflow, prints, and returns the exit code."""
