"""Compiled loops: arrays in, counts and fault flags out. Only this package imports Numba."""
