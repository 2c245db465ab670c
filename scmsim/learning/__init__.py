"""From a graph and a table: identification, estimates, bounds and fitted models."""
