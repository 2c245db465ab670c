"""Studies of estimators."""
