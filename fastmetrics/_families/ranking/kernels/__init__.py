"""Sort scores, and count cells among them."""
