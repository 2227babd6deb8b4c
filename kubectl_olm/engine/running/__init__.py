"""From a plan that was shown to an outcome."""
