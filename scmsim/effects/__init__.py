"""Models of each patient's treatment effect, tests of its variation, and subgroups. No torch."""
