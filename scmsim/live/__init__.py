"""Agents on real patients: one at a time, or replayed on a randomised trial's log."""
