"""Containers, types and shapes in; checked row blocks out. Bad data is explained here."""
