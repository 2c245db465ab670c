"""A model fitted to a table, a mechanism at a time."""
