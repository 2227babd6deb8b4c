"""One small rule for each cause."""
