"""CAFA's metrics, which take the best of 99 thresholds."""
