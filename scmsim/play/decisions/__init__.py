"""Play several decisions, or doses. Repetitions go through each decision side by side."""
