"""AUC, average precision, operating points, curves and thresholds: the order of a label's scores.

A *series* is the cells that are ranked together: one label's, all labels' pooled, or one row's. Its
*pivots* are the distinct scores of its positives. An exact ranking makes two passes. The first
finds the pivots, and the second tallies every cell at or between them, so only positives are
sorted. Each module below uses only earlier ones.

- `formulas` has the scopes, the result, and the formulas over a series' sums.
- `series` makes scores comparable, and brings each series' cells together.
- `exact` makes the pivots, and has the rankers that count cells among them.
- `points` has the names and the values of operating points, and of a series' top.
- `tallies` turns the tallies into sums and operating points, and ranks short series.
- `kept` has what a stream holds: a copy of its cells, or their histograms.
- `resampling` gives the rankings of resamples.
- `statistic` offers all that to the engine, which drives the passes.
- `metrics` has the names, and `influence` has DeLong's method.
- `sweep` gives the counts at every threshold, and `tuning` finds the best for one of `goals`.
"""
