"""Regression: the errors of predicted numbers, and how much of the truth's spread they explain."""
