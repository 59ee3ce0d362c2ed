"""Confusion counts, and the metrics that follow from them.

`statistic` chooses how a batch is counted: `by_label` or `by_class`, with the faster `routes` and
`resampling` beside them. `views` reads the counts of a state, `formulas` and `averages` score them,
and `metrics` gives the scores their names. `confusion` is the counts as users hold them.
"""
