"""The fast path of an index rule, whose repetitions are played side by side."""
