"""Randomised trials that also collect intents (HI-RCTs): simulated designs, and real analyses."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
