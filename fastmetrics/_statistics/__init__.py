"""Statistics that merge with `+`, and their formulas in plain NumPy."""
