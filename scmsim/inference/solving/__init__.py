"""Evidence on a value that an equation computes, by finding all the noise that gives it.

The equation is traced into a formula. Interval arithmetic on that formula and on its derivative
finds every root and every flat stretch along one noise, so nothing is assumed of its shape.
"""
