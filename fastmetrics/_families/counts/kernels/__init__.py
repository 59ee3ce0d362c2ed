"""Kernels that binarize, validate and count cells in one pass.

`dense` and `sparse` count the outcomes of labels against thresholds, `multiclass` counts pairs of
class ids, and `tiles` has the vector steps of which they are made. `whole_arrays` has the steps of
their NumPy forms.

Two habits run through them. An index is made unsigned in an inner loop, which spares Numba's test
for a negative one; it is made signed again for arithmetic, since uint64 with int64 gives float64.
And conditions are joined with `&` and `|` where a branch would be unpredictable, or would keep a
loop from being vectorized.
"""
