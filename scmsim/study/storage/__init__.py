"""A stored study: its folder, its fingerprints, and when it may be resumed."""
