"""Metrics of sequences of tags: of whole entities, and of single tokens beside them."""
