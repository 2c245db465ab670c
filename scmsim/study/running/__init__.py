"""Play a study's missing repetitions, on threads or on an executor."""
