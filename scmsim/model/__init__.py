"""Declarations: what a user writes to describe a world."""
