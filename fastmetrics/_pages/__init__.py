"""This package turns results into one self-contained HTML page."""
