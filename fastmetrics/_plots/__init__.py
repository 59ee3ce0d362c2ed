"""Figures, drawn on matplotlib objects that the caller has imported."""
