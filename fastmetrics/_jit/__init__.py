"""What kernels are written with, and how they are compiled and run.

A kernel is declared with `launcher.kernel`, its NumPy form with `Kernel.in_numpy`, and its helpers
with `marks.helper` or `marks.inlined`. It is written with the vectors of `simd` and `arithmetic`,
and exchanges the numbers of `codes` with its caller, who asks `threads` how many threads the job is
worth. None of those imports Numba. Only `variant` and the modules below it do, once `payoff` has
found that a kernel is worth compiling or loading.
"""
