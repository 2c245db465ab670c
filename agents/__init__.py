"""The built-in policies. They use nothing that a user's own agent could not."""

from .committee import Committee
from .follow import Follow
from .hirdc import HIRDC
from .oracle import Oracle
from .random import Random
from .rdc import RDC
from .thompson import Thompson

__all__ = ["HIRDC", "RDC", "Committee", "Follow", "Oracle", "Random", "Thompson"]
