"""Confusion counts, and the ratios of them."""
