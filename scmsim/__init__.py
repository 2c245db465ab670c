"""Fast simulation of structural causal models and causal bandits."""

import pkgutil

import lazy_loader

# A shell opened in a checkout finds this folder first, but agents and scenarios install elsewhere.
__path__ = pkgutil.extend_path(__path__, __name__)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
