"""The best dynamic treatment regime: a rule for each treatment, on what it may see."""
