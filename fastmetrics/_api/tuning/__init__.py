"""The search for the best thresholds."""
