"""From declarations to columns of values: kernels, addressed noise and the cache."""
