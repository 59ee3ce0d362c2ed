"""Metrics of the order of each row's scores."""
