"""Test claims about all causal models of some shape, and check your own agents and scenarios."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
