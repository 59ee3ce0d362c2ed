"""Files in, matrices that are read a block at a time out."""
