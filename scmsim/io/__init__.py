"""Bayesian networks' files, pictures, reports, and the safe writing of files."""
