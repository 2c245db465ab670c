"""Exact inference in finite models, by variable elimination."""
