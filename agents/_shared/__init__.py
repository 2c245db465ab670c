"""What several built-in agents have in common."""
