"""Monte Carlo answers, and samples given evidence."""
