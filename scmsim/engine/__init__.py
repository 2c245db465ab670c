"""From nodes to columns of values, with noise that is addressed by variable and unit."""
