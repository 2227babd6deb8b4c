"""One command over many contexts: a child process for each, and their reports put together."""
