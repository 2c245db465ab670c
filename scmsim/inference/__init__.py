"""Exact and Monte Carlo answers to questions about one world or several."""
