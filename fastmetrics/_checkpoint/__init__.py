"""Saved evaluators."""
