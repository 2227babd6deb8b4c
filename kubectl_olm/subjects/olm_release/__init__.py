"""OLM itself: install, upgrade, uninstall and their rollback."""
