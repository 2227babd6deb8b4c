"""OLM's version names, and what is known of its releases."""
