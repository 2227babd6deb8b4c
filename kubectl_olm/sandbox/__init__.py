"""A throwaway real control plane, with a simulated node and, by default, simulated OLM controllers."""
