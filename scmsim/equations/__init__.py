"""From a model's declarations to the engine's nodes, in each world that an intervention makes."""
