"""Index rules: a user's elementwise function, traced once and then compiled or run in NumPy."""
