"""What kernels are written with, and how they are compiled and run.

This is the only part of the package that imports Numba. A kernel is declared with
`launcher.kernel`, and its helpers with `compiler.helper` or `compiler.inlined`. It is written with
the vectors of `simd` and `arithmetic`, and exchanges the numbers of `codes` with its caller, who
asks `threads` how many threads the job is worth.
"""
