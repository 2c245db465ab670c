"""Signs that a table is not the trial that it was taken for."""
