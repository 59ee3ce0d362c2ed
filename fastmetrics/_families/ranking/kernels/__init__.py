"""The kernels of the ranking family, which sort the positives and count all cells among them.

An exact AUC needs no sort of all the cells. It is enough to sort the positives' scores, which are
the pivots, and to know how many cells lie at each pivot and between each pair.

- `scores` prepares scores that cannot be ranked as they are, and has the binned approximation.
- `pivots` makes the pivots.
- `buckets` counts cells without weights among the pivots.
- `series` brings each label's cells together, counts cells with weights, and ranks short series.
- `walks` turns the pivots' tallies into sums, curves and operating points.
- `uncertainty` has the bootstrap and DeLong's method.
- `drawn_points` finds operating points in the bootstrap's resamples.

The NumPy forms take many series at once, as the padded rows of `_support.segments`.

Indices in inner loops are cast to `np.uint64`, which spares Numba's test for a negative index.
"""
