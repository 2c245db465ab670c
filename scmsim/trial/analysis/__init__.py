"""The analysis of a real HI-RCT."""
