"""Products of small matrices, for a compiled agent. Pad each row to a multiple of `LANES`."""

from scmsim.compiler.vectors import LANES, add_outer, combine_rows, dot

__all__ = ["LANES", "add_outer", "combine_rows", "dot"]
