"""Sums of losses, in float64."""
