"""Why OLM or an operator is stuck."""
