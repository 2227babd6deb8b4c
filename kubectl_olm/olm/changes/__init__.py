"""What every change to OLM's own objects has in common."""
