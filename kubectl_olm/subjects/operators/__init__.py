"""One of the operators that OLM manages: its path, its hops, the way back, and its removal."""
