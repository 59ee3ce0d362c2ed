"""Binarize, validate and count in one pass."""
