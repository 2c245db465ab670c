"""Studies of several decisions or of doses."""
