"""Metrics of each row's best k scores."""
