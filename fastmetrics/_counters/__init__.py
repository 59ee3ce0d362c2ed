"""Feed blocks to the kernels, and turn their tables into statistics."""
