"""The yardstick that no real agent can be."""

from .thompson import Thompson


class Oracle(Thompson):
    """Thompson sampling that sees the unit's state u, latent or not. It must still learn."""

    sees_state = True
