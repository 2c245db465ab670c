"""Problems whose world is worked out after each choice: several decisions, and doses."""
