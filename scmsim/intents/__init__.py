"""Learn which actors share a policy, from their intents alone."""
