"""Measure any `Statistic`: in blocks, on Dask, by group, on resamples, and into a checkpoint."""
