"""Repetitions of a bandit, and their results."""
