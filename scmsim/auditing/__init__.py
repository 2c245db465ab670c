"""The audit of a real trial's treatment decisions."""
