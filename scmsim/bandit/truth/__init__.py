"""What the equations say of a bandit: the arms' means, regret, and the values of policies."""
