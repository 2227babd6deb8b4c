"""One file for each command: flags in, a call, output. Heavy imports wait until the command runs."""
