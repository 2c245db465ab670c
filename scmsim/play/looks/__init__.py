"""Designs and stopping rules, which are plain Python that the loop pauses for."""
