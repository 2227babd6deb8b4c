"""What must hold before OLM is changed, and afterwards."""
