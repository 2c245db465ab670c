"""What policies and agents would have achieved on the patients of a log."""
