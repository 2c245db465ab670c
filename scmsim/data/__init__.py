"""A trial's table, parsed once, and the checks, folds and intervals that its analyses share."""
