"""Series kernels and their Gram matrices."""
