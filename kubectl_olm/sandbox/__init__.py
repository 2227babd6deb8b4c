"""A throwaway real control plane, with stand-ins for the node and for OLM's controllers."""
